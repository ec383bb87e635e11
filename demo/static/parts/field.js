// A map or some boxes as a field: FIELD × FIELD strengths, row by row, which a canvas scales up to the photo.

export const FIELD = 112;
const BLUR = 0.55; // the Gaussian's σ, in grid cells
const SHARE = 0.5;

/** @param {number} distance in cells */
const gaussian = (distance) => Math.exp(-((distance / BLUR) ** 2) / 2);

/** Keys' kernel with a = −0.5, as in Pillow. @param {number} distance in cells */
function cubic(distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance ** 2 + 1;
  return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

/** For each of FIELD positions along one axis, the weight of each cell. @param {number} cells @param {typeof cubic} kernel */
function weightsAlong(cells, kernel) {
  return Array.from({ length: FIELD }, (_, position) => {
    const centre = ((position + 0.5) / FIELD) * cells - 0.5;
    const weights = Array.from({ length: cells }, (_, cell) => kernel(Math.abs(cell - centre)));
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  });
}

/** @param {number[]} first @param {number[]} second */
function dot(first, second) {
  let sum = 0;
  for (let at = 0; at < first.length; at++) sum += first[at] * second[at];
  return sum;
}

/** @param {Grid} map @param {typeof cubic} kernel */
function enlarged(map, kernel) {
  const columns = weightsAlong(map[0].length, kernel).map((weights) => map.map((row) => dot(weights, row)));
  const field = new Float32Array(FIELD * FIELD);
  weightsAlong(map.length, kernel).forEach((weights, y) => {
    for (let x = 0; x < FIELD; x++) field[y * FIELD + x] = Math.max(0, dot(weights, columns[x]));
  });
  return field;
}

/** @param {Grid} map */
export const bicubic = (map) => enlarged(map, cubic);
/** @param {Grid} map */
export const blurred = (map) => enlarged(map, gaussian);

/** Each pixel takes its strongest box. @param {Box[]} boxes */
export function boxed(boxes) {
  const field = new Float32Array(FIELD * FIELD);
  for (const box of boxes) {
    const [left, top, right, bottom] = box.map((share) => Math.min(FIELD, Math.max(0, Math.round(share * FIELD))));
    for (let y = top; y < bottom; y++)
      for (let at = y * FIELD + left; at < y * FIELD + right; at++) field[at] = Math.max(field[at], box[4]);
  }
  return field;
}

/** @param {Float32Array} from @param {Float32Array} to @param {number} mix */
export function blend(from, to, mix) {
  const field = new Float32Array(to.length);
  for (let at = 0; at < field.length; at++) field[at] = from[at] + (to[at] - from[at]) * mix;
  return field;
}

/** @param {Float32Array} field */
export function peak(field) {
  let most = 1e-9;
  for (let at = 0; at < field.length; at++) most = Math.max(most, field[at]);
  return most;
}

/** The places that are at least this strong hold half of the field. A flat one lies inside as a whole. @param {Float32Array} field */
export function halfLevel(field) {
  let [total, count] = [0, 0];
  for (let at = 0; at < field.length; at++) total += field[at];
  // Places of under half the mean hold under half of the whole, so they need no sorting.
  const [least, strong] = [((1 - SHARE) * total) / field.length, new Float32Array(field.length)];
  for (let at = 0; at < field.length; at++) if (field[at] >= least) strong[count++] = field[at];
  const ranked = strong.subarray(0, count).sort();
  let at = ranked.length - 1;
  for (let held = ranked[at]; held < SHARE * total; held += ranked[at]) at--;
  return Math.max(1e-12, ranked[at] * (1 - 1e-4));
}
