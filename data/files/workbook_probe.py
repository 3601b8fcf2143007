"""A script that measures an xls, xlsb or ods workbook by loading it with capped memory.

Only the loader can tell how large their sheets are, and it ends its process when memory runs out.
"""

import resource
import sys


def main() -> None:
    """Load the workbook on stdin under a cap of `argv[1]` bytes, and print each sheet's rows and columns."""
    content = sys.stdin.buffer.read()
    sys.modules["pyarrow"] = None  # pyright: ignore[reportArgumentType]  # It would reserve much memory.
    import fastexcel

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cap, hard = int(sys.argv[1]), resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (cap if hard < 0 else min(cap, hard), hard))
    try:
        book = fastexcel.read_excel(content)
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            print(sheet.total_height, sheet.width, flush=True)
    except fastexcel.FastExcelError:
        pass  # The real load says what is wrong.


if __name__ == "__main__":
    main()
