// From a file to the very pixels that the portal would read, or a Refusal that says why not.
import { fromBase64, sha256, textOf } from "./bytes.js";
import { Refusal, needsPortal, openBmp, openJpeg, openPng } from "./containers.js";
import createJpegDecoder from "./vendor/mozjpeg/mozjpeg_dec.js";

const MAX_MEGABYTES = 128;

// `rules` come from the portal, with the page.
export async function decode(file, rules) {
  if (!file.size) throw new Refusal("The file is empty.");
  const head = textOf(new Uint8Array(await file.slice(0, 512).arrayBuffer()), 0, 512);
  const open = openerFor(head, rules);
  if (file.size > MAX_MEGABYTES * 2 ** 20) throw needsPortal(`a file of more than ${MAX_MEGABYTES} MB`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const [mark, within] = rules.synthetic_mark;
  try {
    const image = await open(bytes);
    const decoded = await (open === openJpeg ? decodeJpeg(bytes) : decodeLossless(image, rules.probes));
    return { ...upright(decoded, image.orientation), isSynthetic: open === openPng && head.slice(0, within).includes(mark) };
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal(rules.damaged);
  }
}

function openerFor(head, rules) {
  // DICOM comes first because its preamble may be a TIFF header.
  if (/^(.{128}DICM|[\x02\x08]\0.\0)/s.test(head)) {
    throw new Refusal("This page cannot read DICOM. Upload the file to the portal, or send it to your hospital's node from the PACS.");
  }
  if (head.startsWith("\x89PNG")) return openPng;
  if (head.startsWith("\xff\xd8\xff")) return openJpeg;
  if (/^BM.{13}\0\0\0/s.test(head)) return openBmp;
  if (/^(II[*+]\0|MM\0[*+])/.test(head)) throw needsPortal("TIFF");
  const known = Object.entries(rules.formats).find(([signature]) => new RegExp(`^(?:${signature})`, "s").test(head));
  throw new Refusal(`The file is ${known?.[1] ?? "not an image in a known format"}. This page reads one PNG, JPEG or BMP file.`);
}

// Browsers' own JPEG decoders round differently. This one descends from the portal's, libjpeg-turbo.
async function decodeJpeg(bytes) {
  // A new one each time: it cannot go on after a damaged file, and never gives its memory back.
  const decoder = await createJpegDecoder({ noInitialRun: true, printErr() {} }).catch(() => {
    throw new Refusal("The JPEG decoder could not be started. Reload the page while online.");
  });
  return decoder.decode(bytes, false);
}

async function decodeLossless({ parts, isTranslucent }, probes) {
  const probe = isTranslucent ? probes.translucent : probes.opaque;
  const { pixels } = upright(await onBlack([fromBase64(probe.png)]), 1);
  if ((await sha256(pixels)) !== probe.sha256) {
    throw new Refusal("This browser alters a decoded image, probably against fingerprinting. Allow canvas data for this site, or use the portal.");
  }
  return onBlack(parts);
}

async function onBlack(parts) {
  const bitmap = await createImageBitmap(new Blob(parts), { colorSpaceConversion: "none" });
  const { width, height } = bitmap;
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  pen?.fillRect(0, 0, width, height);
  pen?.drawImage(bitmap, 0, 0);
  bitmap.close();
  const image = pen?.getImageData(0, 0, width, height);
  // A canvas that is too large for the device stays clear.
  if (image?.data.at(-1) !== 255) throw needsPortal("so large an image on this device");
  return image;
}

// From RGBA to RGB, or to grey if the three channels are equal, turned as EXIF says.
function upright({ data, width, height }, orientation) {
  let channels = 1;
  for (let at = 0; at < data.length && channels === 1; at += 4) if (data[at] !== data[at + 1] || data[at] !== data[at + 2]) channels = 3;
  const isTurned = orientation >= 5 && orientation <= 8;
  const rightwards = [2, 3, 7, 8].includes(orientation) ? -1 : 1;
  const downwards = [3, 4, 6, 7].includes(orientation) ? -width : width;
  const corner = (rightwards < 0 ? width - 1 : 0) + (downwards < 0 ? width * (height - 1) : 0);
  const [columns, rows, across, down] = isTurned ? [height, width, downwards, rightwards] : [width, height, rightwards, downwards];
  const pixels = new Uint8Array(width * height * channels);
  for (let row = 0, to = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const from = 4 * (corner + row * down + column * across);
      for (let channel = 0; channel < channels; channel++) pixels[to++] = data[from + channel];
    }
  }
  return { pixels, width: columns, height: rows, channels };
}
