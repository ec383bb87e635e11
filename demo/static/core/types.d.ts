// The shapes that cross between Python and the page, and the page's state.
declare global {
  type Grid = number[][];
  /** Left, top, right and bottom from 0 to 1, and a strength. */
  type Box = number[];
  type Style = "outline" | "spotlight" | "heat" | "clear";
  type Side = "left" | "right";
  type Photo = HTMLImageElement | HTMLCanvasElement;

  /** From demo/questions.py. */
  interface Caption {
    caption: string;
    words: string[];
    /** What stands before each: a space, line breaks, or nothing. */
    gaps: string[];
    log_prob: number;
    cut_off: boolean;
    probabilities: number[];
    gates: number[] | null;
    attention: Grid[] | null;
    /** Where `attention` is corrected: the plain mean of the heads. */
    raw: Grid[] | null;
    outlines: Box[][] | null;
    named: { position: number; word: string; fit: number | null; runners_up: [string, number][] }[];
    noun: number;
  }

  interface Rival {
    word: string;
    chance: number;
    special: boolean;
    /** It is the caption's own word. */
    written: boolean;
  }

  interface Figure {
    data: { line?: { color: string } }[];
    layout: { height: number; meta?: number; margin?: object };
  }

  interface Model {
    /** Another model under the same name has another. */
    id: string;
    name: string;
    label: string;
    description: string;
    facts: Record<string, string>;
    note: string;
    encoder: string;
    design: string | null;
    year: number | null;
    /** These two only for a shipped model: its score, and what was new in it if it is one of the decade's. */
    cider: number | null;
    milestone: string | null;
    /** Its first caption may download hundreds of MB. */
    costly: boolean;
    /** Why it lacks a view, by the view's name. */
    lacks: Record<string, string>;
    /** Its default, if it takes one. */
    prompt: string | null;
    mapNote: string | null;
    large: boolean;
    /** Words to say so, with its val score, if its training has not ended. */
    learning: string;
    /** A better one may take its name while the page is open. */
    replaceable: boolean;
  }

  interface Example {
    name: string;
    hash: string;
    title: string;
    notice: string;
    lesson: boolean;
    /** If not, only a link leads to it. */
    listed: boolean;
    /** Its width over its height. */
    shape: number;
    credit: string;
  }

  /** From demo/page.py. */
  interface Setup {
    /** The models that the panels open on. */
    left: string;
    right: string;
    /** The side whose model Learn, Why and Steer open on. */
    explained: Side;
    standIns: { names: string[]; text: string };
    models: Model[];
    examples: Example[];
    beam: number;
    /** The model with the best captions, if it is offered. */
    best: { name: string; measure: string; cost: string } | null;
    judge: string | null;
    /** The options of a caption that have no control of their own. A link can set them. */
    options: string[];
    captionFiles: string[];
    limits: Record<
      | "photoBytes"
      | "beam"
      | "grounding"
      | "text"
      | "references"
      | "referenceCount"
      | "maskSide"
      | "album"
      | "sheetBytes"
      | "animationPixels"
      | "uploadMinutes",
      number
    >;
  }

  /** demo/routes.py describes requests and replies. */
  interface Asked {
    question: string;
    photo?: string;
    model?: string;
    beam?: number;
    prompt?: string;
    options?: Record<string, string>;
    [argument: string]: unknown;
  }

  /** A text so far. */
  interface Writing {
    id: string;
    text: string;
  }

  interface Reply<T> {
    asked?: unknown;
    /** The model's `id`. */
    by?: string;
    answer?: T;
    error?: string;
    field?: string;
    missing?: string[];
    later?: string;
  }

  interface State {
    photo: string;
    photoName: string;
    /** The shelf's key for a photo that was chosen, and that the server has yet to see. */
    awaited: string;
    /** What is wrong with the link, or with the photo that was chosen. */
    complaint: string;
    tab: string;
    left: string;
    right: string;
    /** The one that Learn, Why and Steer are about. */
    model: string;
    /** Null until the visitor chooses one. */
    beam: number | null;
    prompt: string;
    /** Those of `Setup.options` that a link has set. */
    options: Record<string, string>;
    style: Style;
    raw: boolean;
    /** A layer, and one of its heads. */
    head: number[] | null;
    /** The heads that are switched off, as in "2.3-1.1": each a layer and a head, from 1. */
    off: string;
    rival: string;
    /** Texts that the visitor stopped while they were written, by their ids. */
    stopped: Record<string, string>;
    grounding: number;
    /** Which of Why's questions is open, if any. */
    ask: string;
    everyone: boolean;
    speed: number;
    /** Compare shows each word's probability and gate. */
    numbers: boolean;
    /** Which of Compare's further parts is open, if any. */
    more: string;
    /** Which of Learn's steps is open. */
    step: string;
    /** All the scores are open, under the decade. */
    scores: boolean;
    /** In Choosing: the words before the choice. */
    chosen: string | null;
    word: number | null;
    lookup: string;
    prefix: string;
    require: string;
    ban: string;
    /** As parts/mask.js packs it. */
    paint: string;
    use: "focus" | "hide" | "erase";
    sentence: string;
    references: string;
    penalty: number | null;
    temperature: number;
    topP: number;
    seed: number;
    query: string;
    searchBy: string;
    filter: string;
    order: string;
    album: Album;
  }

  interface Album {
    id: string;
    /** The one that drafts the captions, and the other. */
    models: string[] | null;
    beam: number | null;
    photos: AlbumPhoto[];
    /** Those that are yet to be read. */
    sheets: Sheets[];
    /** The rows that have no photo yet. */
    waiting: Row[];
    /** The files that the references came from. */
    sources: string[];
    faults: string[];
  }

  /** Captions files that came together. Each is kept under its own `id`. */
  interface Sheets {
    id: string;
    files: { id: string; name: string }[];
    /** The photos that they came with in a zip, each with its path from their folder. */
    zipped?: (Pick<AlbumPhoto, "id" | "name" | "dropped" | "hash"> & { path: string })[];
  }

  /** From demo/tabs/album_captions.py: what a file says of one photo. It has a saved caption, or else references. */
  interface Row {
    id: string;
    file: string;
    name: string;
    hash: string;
    references: string[];
    saved: Saved | null;
  }

  /** One without a model is a person's. One that is `unsure` is called a draft, and may have been edited in its file. */
  interface Saved extends Held {
    unsure?: boolean;
  }

  interface AlbumPhoto {
    id: string;
    /** Its rank in the order added. */
    place: number;
    /** The browser does not hold its file, or not yet. */
    absent?: boolean;
    /** Its own in the album, and the file's. */
    name: string;
    dropped: string;
    /** A photo that has not been sent yet has none, and its file is kept under `id`. */
    hash?: string;
    /** Photos that came in one zip have the same. */
    zip?: string;
    /** By model. */
    drafts: Record<string, Draft>;
    held?: Held;
    edit?: string;
    /** The edit that Redo brings back. */
    undone?: string;
    /** The edit that an adopted reference took the place of. Undo brings it back. */
    replaced?: string;
    /** A person's other captions. core/album-words.js looks after these three. */
    aside?: string[];
    references?: string[];
    /** In an album of version 0.2, which kept its sheets: those that it has been looked up in. */
    sought?: string[];
    /** These two are by the caption's text, so neither can stand beside another caption. */
    verdicts?: Record<string, Verdict>;
    ciders?: Record<string, Cider>;
  }

  interface Draft {
    caption: string;
    log_prob: number;
    cut_off?: boolean;
    beam: number;
    /** The model's `id`. */
    by?: string;
  }

  /** A draft that is kept in place of the present one, since it was accepted or came from a saved file. */
  interface Held {
    caption: string;
    model: string;
    accepted: boolean;
    /** From a file without checksums: the log-probability of the draft that was saved in its row. */
    was?: string;
  }

  interface Verdict {
    text: string;
    score: number;
    doubted: string[];
  }

  interface Cider {
    text: string;
    cider: number;
  }

  type KeyOf<T> = { [K in keyof State]: State[K] extends T ? K : never }[keyof State];

  /** One picture of a saved file. */
  interface Panel {
    title: string;
    photo: Photo;
    caption: Caption;
    word: number;
    style: Style;
    /** Whose line it has. By default, the right one's. */
    side?: Side;
  }

  /** Why's own view, which the others on that tab wait for. */
  type Explained = import("./view.js").View<{ caption: Caption }> & {
    /** A request that, for a long text, is about the words around the marked one. */
    windowed(question: string, state: State): Asked | null;
  };

  /** One step of Learn. */
  interface Lesson {
    figure: HTMLElement;
    title: string;
    /** Three sentences at most. */
    text: string | HTMLElement;
    /** One thing to try. */
    attempt: string;
    /** What the Up and Down keys do. */
    move?: (by: number) => void;
    below?: HTMLElement;
  }

  const Plotly: {
    react(host: HTMLElement, data: object[], layout: object, config: object): Promise<void>;
    relayout(host: Element, changes: object): Promise<void>;
    restyle(host: Element, changes: object, trace: number): void;
    purge(host: Element): void;
    toImage(figure: object, options: object): Promise<string>;
    Plots: { resize(host: Element): void };
  };
}

export {};
