// From a file to { orientation, parts }, where the parts are the file without what a browser would act on.
// The portal ignores colour profiles and gamma, and a decoder that never sees them must ignore them too.
// A kind of file whose pixels could differ from the portal's is refused. A RangeError means that it is damaged.
import { textOf, viewOf } from "./bytes.js";

export class Refusal extends Error {}

export const needsPortal = (what) => new Refusal(`This page cannot read ${what}. Upload the file to the portal.`);

const ORIENTATION_TAG = 0x0112;
const SHORT = 3;
const PALETTE = 3;
// By a PNG's colour type.
const CHANNELS = { 0: 1, 2: 3, 3: 1, 4: 2, 6: 4 };
const MOST_PARTS = 200_000;
const MOST_XMP_BYTES = 2 ** 20;
// Below the portal's limit, for a phone's sake.
const MAX_MEGAPIXELS = 40;

function check(isSound) {
  if (!isSound) throw new RangeError();
}

function checkSize(width, height) {
  if (width * height > MAX_MEGAPIXELS * 1e6) throw needsPortal(`an image of more than ${MAX_MEGAPIXELS} megapixels`);
}

function exifOrientation(tiff) {
  const view = viewOf(tiff);
  const isLittle = textOf(tiff, 0, 2) === "II";
  check(view.getUint16(2, isLittle) === 42);
  const first = view.getUint32(4, isLittle) + 2;
  let orientation;
  for (let at = first; at < first + 12 * view.getUint16(first - 2, isLittle); at += 12) {
    if (view.getUint16(at, isLittle) !== ORIENTATION_TAG) continue;
    check(view.getUint16(at + 2, isLittle) === SHORT && view.getUint32(at + 4, isLittle) === 1);
    orientation = view.getUint16(at + 8, isLittle);
  }
  return orientation;
}

// As on the portal, XMP counts only if EXIF does not say.
function orientationOf(exifs, xmp) {
  try {
    check(exifs.length < 2);
    const stated = exifs.length ? exifOrientation(exifs[0]) : undefined;
    return stated ?? Number(new TextDecoder().decode(xmp).match(/tiff:Orientation(?:="|>)(\d)/)?.[1] ?? 1);
  } catch {
    throw needsPortal("which way up this image is");
  }
}

async function* inflated(parts, limit) {
  const reader = new Blob(parts).stream().pipeThrough(new DecompressionStream("deflate")).getReader();
  for (let size = 0, piece; (piece = (await reader.read()).value); yield piece) check((size += piece.length) <= limit);
}

async function xmpIn(chunk) {
  const start = chunk.indexOf(0) + 1;
  const text = chunk.subarray(chunk.indexOf(0, chunk.indexOf(0, start + 2) + 1) + 1);
  if (!chunk[start]) return text;
  const pieces = [];
  for await (const piece of inflated([text], MOST_XMP_BYTES)) pieces.push(piece);
  return new Blob(pieces).arrayBuffer();
}

// A browser may show as much of a damaged PNG as it can. Interlacing adds at most a few bytes a row.
async function checkRows(compressed, height, rowBytes) {
  let size = 0;
  for await (const piece of inflated(compressed, (height + 8) * (rowBytes + 16))) size += piece.length;
  check(size >= height * (rowBytes + 1));
}

export async function openPng(bytes) {
  const view = viewOf(bytes);
  const [width, height, depth, kind] = [view.getUint32(16), view.getUint32(20), view.getUint8(24), view.getUint8(25)];
  checkSize(width, height);
  if (depth === 16) throw needsPortal("a 16-bit PNG");
  // The portal takes no notice of a single transparent grey or colour.
  const kept = ["IHDR", "PLTE", "IDAT", "IEND", ...(kind === PALETTE ? ["tRNS"] : [])];
  const [parts, rows, exifs] = [[bytes.subarray(0, 8)], [], []];
  let xmp, type, isTranslucent = kind > PALETTE;
  for (let at = 8, count = 0; type !== "IEND"; count++) {
    const end = at + 12 + view.getUint32(at);
    check(end <= bytes.length && count < MOST_PARTS);
    type = textOf(bytes, at + 4, 4);
    const content = bytes.subarray(at + 8, end - 4);
    const keyword = /^(tEX|zTX|iTX)t$/.test(type) && textOf(content, 0, 80).split("\0")[0];
    if (kept.includes(type)) parts.push(bytes.subarray(at, end));
    if (type === "IDAT") rows.push(content);
    if (type === "tRNS" && kind === PALETTE) isTranslucent = true;
    if (type === "eXIf") exifs.push(content.subarray(textOf(content, 0, 4) === "Exif" ? 6 : 0));
    if (keyword === "XML:com.adobe.xmp" && type === "iTXt") xmp = await xmpIn(content);
    else if (["exif", "xmp", "Raw profile type exif", "XML:com.adobe.xmp"].includes(keyword)) throw needsPortal("which way up this image is");
    at = end;
  }
  await checkRows(rows, height, Math.ceil((width * depth * CHANNELS[kind]) / 8));
  return { orientation: orientationOf(exifs, xmp), parts, isTranslucent };
}

export function openJpeg(bytes) {
  const view = viewOf(bytes);
  const exifs = [];
  let at = 2, xmp;
  for (let marker, count = 0; marker !== 0xda; count++) {
    check(bytes[at] === 0xff && count < MOST_PARTS);
    marker = view.getUint8(at + 1);
    const end = marker === 0xff ? at + 1 : at + 2 + view.getUint16(at + 2);
    const content = bytes.subarray(at + 4, end);
    if (marker === 0xe1 && textOf(content, 0, 6) === "Exif\0\0") exifs.push(content.subarray(6));
    if (marker === 0xe1 && textOf(content, 0, 29) === "http://ns.adobe.com/xap/1.0/\0") xmp = content;
    if (marker >> 4 === 0xc && marker !== 0xc4) checkJpegFrame(marker, content);
    at = end;
  }
  // The decoder would paint what is missing grey.
  while (bytes[at] !== 0xff || bytes[at + 1] !== 0xd9) check((at = bytes.indexOf(0xff, at + 1)) > 0);
  return { orientation: orientationOf(exifs, xmp) };
}

function checkJpegFrame(marker, header) {
  const view = viewOf(header);
  const channels = header[5];
  if (marker > 0xc2 || header[0] !== 8) throw needsPortal("a lossless, arithmetic or 12-bit JPEG");
  if (channels !== 1 && channels !== 3) throw needsPortal("a CMYK JPEG");
  // Decoders agree on how to widen 4:4:4, 4:2:2 and 4:2:0.
  const isUsual = [0x11, 0x21, 0x22].includes(header[7]) && header[10] === 0x11 && header[13] === 0x11;
  const isWhole = header[7] === header[10] && header[7] === header[13];
  if (channels === 3 && !isUsual && !isWhole) throw needsPortal("a JPEG whose colours are subsampled in this unusual way");
  checkSize(view.getUint16(3), view.getUint16(1));
}

export function openBmp(bytes) {
  const view = viewOf(bytes);
  const [start, headerSize, compression] = [10, 14, 30].map((at) => view.getUint32(at, true));
  const [width, height, depth] = [view.getInt32(18, true), Math.abs(view.getInt32(22, true)), view.getUint16(28, true)];
  if (headerSize < 40 || compression || ![8, 24].includes(depth)) throw needsPortal("a BMP unless it is uncompressed, with 8 or 24 bits");
  checkSize(width, height);
  check(start + height * 4 * Math.ceil((width * depth) / 32) <= bytes.length);
  // Later headers name a colour space here: sRGB needs no conversion.
  const parts = headerSize < 108 ? [bytes] : [bytes.subarray(0, 70), "BGRs", bytes.subarray(74)];
  return { orientation: 1, parts };
}
