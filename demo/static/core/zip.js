// The files of a zip. They stay slices of it where they can, since an album's may be a gigabyte.

const [END, END_BYTES, MOST_COMMENT] = [0x06054b50, 22, 65_535];
const [STORED, DEFLATED] = [0, 8];

/** @param {Blob} bytes */
const numbers = async (bytes) => new DataView(await bytes.arrayBuffer());

/** From its directory. @param {File} zip */
async function* members(zip) {
  const tail = await numbers(zip.slice(-END_BYTES - MOST_COMMENT));
  let end = tail.byteLength - END_BYTES;
  while (tail.getUint32(end, true) !== END) end--;
  const start = tail.getUint32(end + 16, true);
  const list = await numbers(zip.slice(start, start + tail.getUint32(end + 12, true)));
  for (let [at, left] = [0, tail.getUint16(end + 10, true)]; left > 0; left--) {
    const [flags, method, name, extra, comment] = [8, 10, 28, 30, 32].map((field) => list.getUint16(at + field, true));
    const [packed, size, offset] = [20, 24, 42].map((field) => list.getUint32(at + field, true));
    if (flags & 1 || ![STORED, DEFLATED].includes(method)) throw new RangeError();
    const header = await numbers(zip.slice(offset, offset + 30));
    const first = offset + 30 + header.getUint16(26, true) + header.getUint16(28, true);
    const path = new TextDecoder().decode(new Uint8Array(list.buffer, at + 46, name));
    yield { path, size, isPacked: method === DEFLATED, content: zip.slice(first, first + packed) };
    at += 46 + name + extra + comment;
  }
}

/** By their folder's path, without what systems hide. @param {File} zip @param {number} mostBytes of one file @returns {Promise<Map<string, File[]>>} */
export async function unzip(zip, mostBytes) {
  /** @type {Map<string, File[]>} */
  const folders = new Map();
  try {
    for await (const { path, size, isPacked, content } of members(zip)) {
      const [name, ...folder] = path.split(/[/\\]/).reverse();
      if (!name || /(^|[/\\])(\.[^/\\]|__MACOSX|thumbs\.db$)|\.zip$/i.test(path)) continue;
      if (size > mostBytes) throw new RangeError();
      const stream = isPacked && content.stream().pipeThrough(new DecompressionStream("deflate-raw"));
      const file = new File([stream ? await new Response(stream).blob() : content], name);
      const place = folder.reduce((inner, outer) => `${outer}/${inner}`, "");
      folders.set(place, [...(folders.get(place) ?? []), file]);
    }
  } catch {
    const causes = `damaged, has a password, or holds a file of over ${mostBytes / 1e6} MB`;
    throw new Error(`“${zip.name}” is ${causes}. Unzip it, and drop its files.`);
  }
  if (!folders.size) throw new Error(`“${zip.name}” holds no photos or captions.`);
  return folders;
}
