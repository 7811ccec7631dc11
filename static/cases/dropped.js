// The files in a drop, with those inside its folders.
export async function filesIn(transfer) {
  // The browser empties the transfer as soon as this handler waits for anything.
  const items = [...transfer.items].map((item) => item.webkitGetAsEntry() ?? item.getAsFile()).filter(Boolean);
  return (await Promise.all(items.map(filesUnder))).flat();
}

async function filesUnder(entry) {
  if (entry instanceof File) return [entry];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  const files = [];
  // Each call gives only the next hundred or so.
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return files;
    for (const child of entries) if (!child.name.startsWith(".")) files.push(...(await filesUnder(child)));
  }
}

// What a disc or a file manager leaves beside the images.
export const isClutter = (file) => /^(\.|(dicomdir|thumbs\.db|desktop\.ini)$)/i.test(file.name);
