export const fromBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

// One character a byte, for matching signatures.
export const textOf = (bytes, from, length) => String.fromCharCode(...bytes.subarray(from, from + length));

export const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);

export async function sha256(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
