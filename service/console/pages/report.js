// A version's report. It needs the key, so it is fetched here and not by the frame that shows it.

import { link, path } from "../address.js";
import { fill, h } from "../dom.js";
import { root, send } from "../service.js";
import { failure, loading } from "../widgets.js";

export function reportTab({ signal }, reference, { name, version }) {
  const place = h("div.stack", loading("Drawing the report…"));

  async function show() {
    const html = await (await send({ path: path("models", `${name}@${version}`, "report"), signal })).text();
    // Not as text/html, which a browser would open in a new tab with the console's rights.
    const href = URL.createObjectURL(new Blob([html], { type: "application/octet-stream" }));
    signal.addEventListener("abort", () => URL.revokeObjectURL(href));
    // frame.html holds the sandbox. The base keeps the report's own links to its sections within it.
    const onload = ({ target }) =>
      (target.contentDocument.querySelector("iframe").srcdoc = `${html}<base href="about:srcdoc">`);
    const download = h("a.button", { href, download: `${name}-${version}.html` }, "Download");
    const explore = h("a.button", { href: link("models", reference, "map") }, "Explore the map");
    fill(
      place,
      h(
        "div.toolbar",
        h("p.quiet", "One file that opens with no network. It may show rows of your data."),
        h("div.actions", explore, download),
      ),
      h("iframe.report", { title: "Report", src: `${root}console/frame.html`, onload }),
    );
  }

  show().catch((error) => fill(place, failure(error)));
  return place;
}
