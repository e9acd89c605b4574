// The files of a folder, as handles by their path within it. Their content stays on disk.

import { Refusal, request } from "./server.js";

const HEAD = 1e6; // bytes that usually hold a DICOM file's tags

export function chosenFolder(files) {
  const [name] = files[0].webkitRelativePath.split("/");
  const within = (file) => file.webkitRelativePath.slice(name.length + 1);
  return { name, files: new Map(files.map((file) => [within(file), file])) };
}

/** `entries` are one folder, or any mixture of files and folders. */
export async function droppedFolder(entries) {
  const single = entries.length === 1 && entries[0].isDirectory;
  const root = single ? entries[0].fullPath : "";
  const files = new Map();
  for await (const entry of walk(entries)) {
    // A file that cannot be opened stands as an empty one, so that it is listed.
    const file = await new Promise((resolve) => entry.file(resolve, () => resolve(new Blob())));
    files.set(entry.fullPath.slice(root.length + 1), file);
  }
  return { name: single ? entries[0].name : "", files };
}

async function* walk(entries) {
  for (const entry of entries) {
    if (entry.isFile) {
      yield entry;
      continue;
    }
    const reader = entry.createReader();
    const nextEntries = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    for (let some; (some = await nextEntries()).length;) yield* walk(some);
  }
}

/** Null if the file has gone or changed since it was chosen. */
async function firstBytes(file) {
  const bytes = await file
    .slice(0, 2)
    .arrayBuffer()
    .catch(() => null);
  return bytes && new Uint8Array(bytes);
}

/** What the server needs to know of a file, beyond its name, to group it with its patient's. */
export async function factsOf(file, signal) {
  const start = await firstBytes(file);
  const isJpeg = start?.[0] === 0xff && start[1] === 0xd8;
  if (!start) return null;
  if (isJpeg) return { picture: true };
  const look = (part) => request(`folder/look?size=${file.size}`, part, { signal });
  try {
    const found = await look(file.slice(0, HEAD));
    return (found.more ? await look(file) : found).facts;
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
}

/** The batch and its files as one request body, or null if one of them cannot be read. */
export async function packed(batch, files) {
  const own = batch.files.map((name) => files.get(name));
  const readable = await Promise.all(own.map(firstBytes));
  return readable.every(Boolean) ? new Blob([JSON.stringify(batch), "\n", ...own]) : null;
}
