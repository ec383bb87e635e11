// The closed lines around the places where a field reaches a level, by marching squares.

import { FIELD } from "./field.js";

// A square's corners, clockwise. Its side n leads from corner n to the next, and has a neighbour behind it.
// biome-ignore format: pairs of x and y
const [CORNERS, BEHIND] = [[[0, 0], [1, 0], [1, 1], [0, 1]], [[0, -1], [1, 0], [0, 1], [-1, 0]]];

/** Each line is a list of places, from 0 to 1 across and down. @param {Float32Array} field @param {number} level */
export function contours(field, level) {
  /** Beyond the border lies nothing, so every line closes. @param {number} x @param {number} y */
  const height = (x, y) => (x < 0 || y < 0 || x >= FIELD || y >= FIELD ? -1e9 : field[y * FIELD + x] - level);
  /** The top sides through which a line has come in. */
  const entered = new Set();

  /** It comes in by a side that leads inward, and leaves by the next that leads outward. @param {number} x @param {number} y */
  function follow(x, y) {
    const line = [];
    for (let side = 0; side !== 0 || !entered.has(`${x} ${y}`); ) {
      if (side === 0) entered.add(`${x} ${y}`);
      const heights = CORNERS.map(([across, down]) => height(x + across, y + down));
      do side = (side + 1) % 4;
      while (heights[(side + 1) % 4] >= 0);
      const next = (side + 1) % 4;
      const share = heights[side] / (heights[side] - heights[next]);
      const between = CORNERS[side].map((from, axis) => from + share * (CORNERS[next][axis] - from));
      line.push([(x + between[0] + 0.5) / FIELD, (y + between[1] + 0.5) / FIELD]);
      [x, y, side] = [x + BEHIND[side][0], y + BEHIND[side][1], (side + 2) % 4];
    }
    return line;
  }

  const lines = [];
  for (let y = 0; y < FIELD; y++)
    for (let x = -1; x < FIELD - 1; x++)
      if (height(x, y) < 0 && height(x + 1, y) >= 0 && !entered.has(`${x} ${y}`)) lines.push(follow(x, y));
  return lines;
}
