#!/usr/bin/env bash
# Fetches the programs that the tests need, and that the system lacks, into .tools/bin. It needs no root.
# Each comes from the system's apt packages, or else from conda-forge, or for Chromium from Playwright.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
tools=$PWD/.tools
PATH=$PATH:$tools/bin
mkdir -p "$tools/bin"

works() {
  "$1" --version >/dev/null 2>&1
}

# from_apt PROGRAM PATH PACKAGE...: unpack the packages, with the libraries that the system lacks.
from_apt() {
  local program=$1 path=$2 root=$tools/$1 package
  shift 2
  command -v apt-get >/dev/null || return
  local apt=(apt-get -qq -o Debug::NoLocking=1 -o Dir::State::Lists="$tools/apt/lists" -o Dir::Cache="$tools/apt"
    -o APT::Sandbox::User="$(id -un)")
  rm -rf "$tools/apt/archives"
  mkdir -p "$tools/apt/lists/partial" "$tools/apt/archives/partial"
  "${apt[@]}" update && "${apt[@]}" install --yes --download-only --reinstall --no-install-recommends "$@" || return
  for package in "$tools"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$root" || return
  done
  # Chromium lays out no text without a font, and finds fonts only through such a file.
  cat >"$root/fonts.conf" <<END
<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <alias><family>monospace</family><prefer><family>Liberation Mono</family></prefer></alias>
  <match><edit name="family" mode="append_last"><string>Liberation Sans</string></edit></match>
</fontconfig>
END
  rm -f "$tools/bin/$program"
  cat >"$tools/bin/$program" <<END
#!/bin/sh
root=\$(dirname "\$0")/../$program
for folder in "\$root"/lib/*-linux-* "\$root"/usr/lib/*-linux-* "\$root"/usr/lib/*-linux-*/pulseaudio; do
  LD_LIBRARY_PATH=\${LD_LIBRARY_PATH:+\$LD_LIBRARY_PATH:}\$folder
done
export LD_LIBRARY_PATH FONTCONFIG_FILE="\$root/fonts.conf"
exec "\$root/$path" "\$@"
END
  chmod +x "$tools/bin/$program"
  works "$program"
}

from_conda() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return
  "$conda" create --yes --quiet --prefix "$tools/conda-$1" --override-channels --channel conda-forge "$1" &&
    ln -sf "../conda-$1/bin/$1" "$tools/bin/$1" && works "$1"
}

# For systems whose own Chromium cannot be unpacked, such as Ubuntu's, which is a snap. conda-forge has none.
from_playwright() {
  export PLAYWRIGHT_BROWSERS_PATH=$tools/playwright
  local locate='from playwright.sync_api import sync_playwright
with sync_playwright() as playwright: print(playwright.chromium.executable_path)'
  .venv/bin/python -m playwright install --no-shell chromium &&
    ln -sf "$(.venv/bin/python -c "$locate")" "$tools/bin/chromium" && works chromium
}

give_up() {
  echo "The tests need $1, which could not be fetched; install it with your system's package manager." >&2
  exit 1
}

works redis-server || from_apt redis-server usr/bin/redis-server redis-server redis-tools ||
  from_conda redis-server || give_up redis-server
works curl || from_apt curl usr/bin/curl curl || from_conda curl || give_up curl
works chromium || works chromium-browser || works google-chrome ||
  from_apt chromium usr/lib/chromium/chromium chromium fonts-liberation || from_playwright || give_up Chromium
rm -rf "$tools/apt"
