// An image at its full bit depth, and its 8-bit picture through a window.
const ARRAYS = { uint8: Uint8Array, int16: Int16Array, uint16: Uint16Array, int32: Int32Array, float32: Float32Array };

export async function scanFrom(response) {
  const description = JSON.parse(response.headers.get("X-Scan"));
  return { ...description, pixels: new ARRAYS[description.type](await response.arrayBuffer()) };
}

// DICOM's linear window, as on the server. The output array rounds and clamps.
export function paint(canvas, scan, { centre, width }, inverted) {
  const { pixels } = scan;
  const slope = (inverted ? -255 : 255) / Math.max(width - 1, 1e-6);
  const low = centre - width / 2;
  const base = inverted ? 255 : 0;
  const [step, green, blue] = scan.is_colour ? [3, 1, 2] : [1, 0, 0];
  const picture = new ImageData(scan.width, scan.height);
  const out = picture.data;
  for (let from = 0, to = 0; from < pixels.length; from += step, to += 4) {
    out[to] = base + (pixels[from] - low) * slope;
    out[to + 1] = base + (pixels[from + green] - low) * slope;
    out[to + 2] = base + (pixels[from + blue] - low) * slope;
    out[to + 3] = 255;
  }
  Object.assign(canvas, { width: scan.width, height: scan.height }).getContext("2d").putImageData(picture, 0, 0);
}

// How much taller than wide a pixel is.
export const aspectOf = (scan) => (scan.spacing_mm ? scan.spacing_mm[0] / scan.spacing_mm[1] : 1);

export function lengthText(scan, from, to) {
  const [down, across] = scan.spacing_mm ?? [1, 1];
  const length = Math.hypot((to.x - from.x) * across, (to.y - from.y) * down);
  if (!scan.spacing_mm) return `${Math.round(length)} px (the file has no scale)`;
  return `${length.toPrecision(length < 100 ? 3 : 4)} mm${scan.spacing_at_detector ? " at the detector" : ""}`;
}

// The whole pixels that two corners enclose within the image, or null if there are none.
export function boxBetween(scan, from, to) {
  const span = (a, b, size) => [Math.max(Math.floor(Math.min(a, b)), 0), Math.min(Math.ceil(Math.max(a, b)), size)];
  const [x, right] = span(from.x, to.x, scan.width);
  const [y, bottom] = span(from.y, to.y, scan.height);
  return right - x > 1 && bottom - y > 1 ? { x, y, width: right - x, height: bottom - y } : null;
}
