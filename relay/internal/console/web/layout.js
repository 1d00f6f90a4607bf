// Places the nodes of a graph so that distances on the page follow hops (stress majorisation).
// The same graph always gets the same picture.

const rounds = 150;

function hops(n, edges) {
  const d = Array.from({length: n}, (_, i) => Array.from({length: n}, (_, j) => i === j ? 0 : Infinity));
  for (const [a, b] of edges) d[a][b] = d[b][a] = 1;
  for (let k = 0; k < n; k++) for (const row of d) for (let j = 0; j < n; j++) row[j] = Math.min(row[j], row[k] + d[k][j]);
  const farthest = Math.max(...d.flat().filter(Number.isFinite));
  return d.map(row => row.map(far => Math.min(far, farthest + 1)));
}

let last = {};

// layout returns an [x, y] between 0 and 1 for each of n nodes. An edge is two of their numbers.
export function layout(n, edges) {
  const key = JSON.stringify([n, edges]);
  if (last.key === key) return last.places;
  const d = hops(n, edges), at = d.map((_, i) => [d[0][i] + 0.1 * Math.cos(2.4 * i), Math.sin(2.4 * i)]);
  for (let round = 0; round < rounds && n > 1; round++) {
    at.forEach((p, i) => {
      let x = 0, y = 0, total = 0;
      at.forEach((q, j) => {
        if (i === j) return;
        const weight = d[i][j] ** -2, stretch = d[i][j] / (Math.hypot(p[0] - q[0], p[1] - q[1]) || 1e-6);
        x += weight * (q[0] + stretch * (p[0] - q[0]));
        y += weight * (q[1] + stretch * (p[1] - q[1]));
        total += weight;
      });
      at[i] = [x / total, y / total];
    });
  }
  const [xs, ys] = [0, 1].map(k => {
    const values = at.map(p => p[k]), low = Math.min(...values), high = Math.max(...values);
    return values.map(v => 0.5 + (v - (low + high) / 2) / Math.max(1.5, high - low));
  });
  last = {key, places: xs.map((x, i) => [x, ys[i]])};
  return last.places;
}
