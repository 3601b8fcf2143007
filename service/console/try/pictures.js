// Images as the service sends them: base64 files, or arrays of pixels.

import { h } from "../dom.js";

const SMALL = 128; // the width up to which an image is scaled without smoothing

export function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

export function picture(src, alt) {
  const onload = ({ target }) => target.classList.toggle("smooth", target.naturalWidth > SMALL);
  const onerror = ({ target }) => target.remove(); // the service reads formats that a browser cannot, such as TIFF
  return h("img.picture", { src, alt, onload, onerror });
}

/** Draws an array of pixels. A missing `shape` or `pixel_range` is inferred from them. */
export function image(entry, alt, { shape, pixel_range } = {}) {
  if (typeof entry === "string") return picture(`data:image/png;base64,${entry}`, alt);
  const pixels = entry.flat(2);
  const [height, width] = shape ?? [entry.length, entry[0].length];
  const channels = pixels.length / (height * width);
  const [low, high] = pixel_range ?? [
    pixels.reduce((a, b) => Math.min(a, b)),
    pixels.reduce((a, b) => Math.max(a, b)),
  ];
  const drawn = new ImageData(width, height);
  drawn.data.fill(255);
  for (let at = 0; at < height * width; at++) {
    for (let colour = 0; colour < 3; colour++) {
      drawn.data[4 * at + colour] =
        (255 * (pixels[at * channels + (channels < 3 ? 0 : colour)] - low)) / (high - low);
    }
  }
  const canvas = h("canvas.picture", { width, height, role: "img", "aria-label": alt });
  canvas.getContext("2d").putImageData(drawn, 0, 0);
  return canvas;
}
