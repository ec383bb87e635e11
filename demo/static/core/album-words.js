// A person's words for one photo. One text is the caption to keep, and any other stays on its card until it is discarded.
//
// Each function is pure, and gives the changes to the photo's record.

/** @param {(string | undefined)[]} texts */
const distinct = (texts) => [...new Set(texts.flatMap((text) => text?.trim() || []))];

/** @param {AlbumPhoto} entry */
const setAside = ({ aside = [], replaced, undone }) => distinct([...aside, replaced, undone]);

/** Those that the card's field does not show. @param {AlbumPhoto} entry */
export const otherWords = (entry) =>
  setAside(entry).filter((text) => text !== (entry.edit?.trim() || entry.held?.caption));

/** @param {AlbumPhoto} entry */
export const hasWords = (entry) => Boolean(entry.edit?.trim() || setAside(entry).length);

/** @param {AlbumPhoto} entry @param {string | undefined} text @returns {Partial<AlbumPhoto>} */
export function discard(entry, text) {
  const unlessGone = (/** @type {string | undefined} */ other) => (other?.trim() === text?.trim() ? undefined : other);
  return {
    aside: setAside(entry).filter(unlessGone),
    replaced: unlessGone(entry.replaced),
    undone: unlessGone(entry.undone),
  };
}

/** A reference stays on the card anyway, so only what was typed is set aside. @param {AlbumPhoto} entry */
const typed = ({ edit, references }) => (edit?.trim() && !references?.includes(edit) ? edit : undefined);

/** @param {AlbumPhoto} entry @param {string} text @returns {Partial<AlbumPhoto>} */
export function adopt(entry, text) {
  const before = { ...entry, aside: setAside(entry), replaced: typed(entry) ?? entry.replaced };
  return { ...discard(before, text), edit: text };
}

/** @param {AlbumPhoto} entry @returns {Partial<AlbumPhoto>} */
export function undoOrRedo(entry) {
  const { edit, held, replaced, undone } = entry;
  if (edit?.trim()) return { ...discard({ ...entry, aside: setAside(entry), undone: edit }, replaced), edit: replaced };
  return held?.accepted ? { held: undefined } : { ...discard(entry, undone), edit: undone };
}

/** A row with the very probability of a draft, but other words, was typed over. @param {Pick<Held, "caption" | "was">} saved @param {Omit<Draft, "beam"> | undefined} draft */
const wasEdited = ({ caption, was }, draft) =>
  Boolean(was && draft && draft.caption !== caption && Math.abs(Number(was.replace(",", ".")) - draft.log_prob) < 2e-4);

/** A model's new draft may tell who wrote a caption that came from a file. @param {AlbumPhoto} entry @param {string} model @param {Omit<Draft, "beam">} draft @returns {Partial<AlbumPhoto>} */
export function withDraft(entry, model, draft) {
  const { held, edit } = entry;
  if (held?.caption === draft.caption) return discard(entry, draft.caption);
  return held?.model === model && !edit && wasEdited(held, draft)
    ? { ...adopt(entry, held.caption), held: undefined }
    : {};
}

/** A saved caption takes the place of no edit. If a person may have written it, it is never lost. @param {AlbumPhoto} entry @param {Saved} saved @returns {Partial<AlbumPhoto>} */
export function restore(entry, { caption, model, accepted, unsure, was }) {
  const edit = entry.edit?.trim();
  if (caption === edit) return {};
  const withIt = { aside: distinct([...setAside(entry), caption]) };
  if (!model || (unsure && wasEdited({ caption, was }, entry.drafts[model])))
    return edit ? withIt : adopt(entry, caption);
  const mayBeTyped = unsure && entry.drafts[model]?.caption !== caption;
  if (!edit && !entry.held?.accepted)
    return { held: { caption, model, accepted, was: mayBeTyped ? was : undefined }, ...(mayBeTyped && withIt) };
  return (accepted || mayBeTyped) && caption !== entry.held?.caption ? withIt : {};
}
