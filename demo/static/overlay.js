// Draws a photo with an attention map over it, and fades from one map to the next.
// The model saw the whole photo squashed to a square, so stretching a map over the photo lines the two up.

const FIELD = 112; // a map is smoothed to FIELD × FIELD, and the canvas scales that up
const BLUR = 0.55; // the Gaussian's σ, in grid cells
const CANVAS_SIDE = 1100;

// Stops of [strength, red, green, blue, opacity].
const PALETTES = {
  spotlight: [[0, 8, 8, 12, 205], [0.3, 8, 8, 12, 120], [0.7, 8, 8, 12, 0], [0.71, 255, 255, 255, 0], [1, 255, 255, 255, 60]],
  clear: [[0, 0, 0, 0, 0], [1, 255, 255, 255, 70]],
  heat: [[0, 20, 12, 70, 135], [0.25, 100, 25, 130, 145], [0.5, 205, 55, 85, 160], [0.75, 250, 140, 25, 170], [1, 255, 245, 130, 180]],
};

function colourAt(stops, strength) {
  const above = Math.max(1, stops.findIndex(([at]) => at >= strength));
  const [[from, ...low], [to, ...high]] = [stops[above - 1], stops[above]];
  return low.map((value, channel) => value + ((high[channel] - value) * (strength - from)) / (to - from));
}

// For each of FIELD positions along one axis, the weight of each grid cell.
function smoothingWeights(cells) {
  return Array.from({ length: FIELD }, (_, position) => {
    const centre = ((position + 0.5) / FIELD) * cells - 0.5;
    const weights = Array.from({ length: cells }, (_, cell) => Math.exp(-(((cell - centre) / BLUR) ** 2) / 2));
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  });
}

function dot(one, other) {
  let sum = 0;
  for (let at = 0; at < one.length; at++) sum += one[at] * other[at];
  return sum;
}

// RGBA pixels for a map. It is scaled by its peak and not by its range, so that flat attention looks flat.
function paintMap(map, style) {
  const columns = smoothingWeights(map[0].length).map((weights) => map.map((row) => dot(weights, row)));
  const field = smoothingWeights(map.length).flatMap((weights) => columns.map((column) => dot(weights, column)));
  const peak = field.reduce((most, value) => Math.max(most, value), 1e-9);
  const levels = Array.from({ length: 256 }, (_, level) => colourAt(PALETTES[style], level / 255));
  const colours = new Uint32Array(Uint8ClampedArray.from(levels.flat()).buffer); // one number for each pixel's four bytes
  const pixels = new ImageData(FIELD, FIELD);
  new Uint32Array(pixels.data.buffer).set(field.map((value) => colours[Math.round((255 * value) / peak)]));
  return pixels;
}

// The same for boxes of [left, top, right, bottom, strength], with hard edges. Each pixel takes its strongest box.
function paintBoxes(boxes, style) {
  const pixels = new ImageData(FIELD, FIELD);
  for (let index = 0; index < FIELD * FIELD; index++) {
    const [x, y] = [((index % FIELD) + 0.5) / FIELD, (Math.floor(index / FIELD) + 0.5) / FIELD];
    const over = boxes.filter(([left, top, right, bottom]) => left <= x && x < right && top <= y && y < bottom);
    pixels.data.set(colourAt(PALETTES[style], Math.max(0, ...over.map((box) => box[4]))), 4 * index);
  }
  return pixels;
}

class Overlay {
  constructor(canvas, side = CANVAS_SIDE) {
    const layer = () => Object.assign(document.createElement("canvas"), { width: FIELD, height: FIELD }).getContext("2d");
    [this.canvas, this.side] = [canvas, side];
    [this.from, this.to, this.shown] = [layer(), layer(), layer()];
  }

  setPhoto(photo) {
    const scale = this.side / Math.max(photo.naturalWidth, photo.naturalHeight);
    this.photo = photo;
    this.canvas.width = Math.max(1, Math.round(photo.naturalWidth * scale));
    this.canvas.height = Math.max(1, Math.round(photo.naturalHeight * scale));
    this.canvas.style.setProperty("--shape", this.canvas.width / this.canvas.height);
    this.show(null, null, 0);
  }

  // Fade from whatever is on screen to `map`, or to the bare photo if it is null. `boxes` take the map's place.
  show(map, style, milliseconds, boxes = []) {
    if (!this.photo) return;
    cancelAnimationFrame(this.frame);
    this.from.putImageData(this.shown.getImageData(0, 0, FIELD, FIELD), 0, 0);
    this.boxes = boxes;
    const pixels = boxes.length ? paintBoxes(boxes, style) : map ? paintMap(map, style) : new ImageData(FIELD, FIELD);
    this.to.putImageData(pixels, 0, 0);
    const start = performance.now();
    const advance = () => {
      const done = milliseconds ? Math.min(1, (performance.now() - start) / milliseconds) : 1;
      this.draw(done * done * (3 - 2 * done));
      if (done < 1) this.frame = requestAnimationFrame(advance);
    };
    advance();
  }

  draw(mix) {
    this.shown.clearRect(0, 0, FIELD, FIELD);
    this.shown.globalCompositeOperation = "lighter"; // Adding the two layers is a true cross-fade.
    for (const [layer, share] of [[this.from, 1 - mix], [this.to, mix]]) {
      this.shown.globalAlpha = share;
      this.shown.drawImage(layer.canvas, 0, 0);
    }
    const context = this.canvas.getContext("2d");
    for (const picture of [this.photo, this.shown.canvas]) {
      context.drawImage(picture, 0, 0, this.canvas.width, this.canvas.height);
    }
    const { width, height } = this.canvas;
    context.lineWidth = this.side / 220;
    for (const [left, top, right, bottom, strength] of this.boxes) {
      context.strokeStyle = `rgb(252 211 77 / ${mix * strength})`;
      context.strokeRect(left * width, top * height, (right - left) * width, (bottom - top) * height);
    }
  }
}
