// Charts over time. Their coordinates are percentages, so they fit any width with no measuring.

import {h} from './dom.js';
import {clock, compact} from './format.js';

export const percent = part => `${(100 * part).toFixed(3)}%`;

// roundUp returns the least of 1, 2 or 5 times a power of ten that is at least n.
export function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * [1, 2, 5, 10].find(m => m * power >= n);
}

function area(values, top) {
  const y = v => (100 * (1 - v / top)).toFixed(2);
  const steps = values.map((v, i) => `V${y(v)}H${i + 1}`).join('');
  return h('svg', {viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: 'none'},
    h('path.fill', {d: `M0 100${steps}V100z`}), h('path.stroke', {d: `M0 ${y(values[0])}${steps}`}));
}

export const sparkline = values => h('svg.spark.refused', {'aria-hidden': 'true'}, area(values, Math.max(...values) || 1));

// timeChart draws a rate for each slot. The pointer and the arrow keys move a cursor, through point.
export function timeChart({label, kind, slots, rates, cursor, point, tick}) {
  const stride = roundUp((Math.max(...rates) || 4) / 4);
  const lines = Math.max(1, Math.ceil(Math.max(...rates) / stride));
  const last = slots.length - 1;
  const moves = {ArrowLeft: (cursor ?? last) - 1, ArrowRight: (cursor ?? last) + 1, Home: 0, End: last};
  const onkeydown = e => {
    if (!(e.key in moves)) return;
    e.preventDefault();
    point(Math.max(0, Math.min(last, moves[e.key])));
  };
  const onpointermove = e => {
    const box = e.currentTarget.firstChild.getBoundingClientRect();
    point(Math.max(0, Math.min(last, Math.floor(slots.length * (e.clientX - box.left) / box.width))));
  };
  const at = cursor ?? last;
  return h('div.chart', {
    tabindex: 0, role: 'slider', 'aria-label': label, 'aria-valuemin': 0, 'aria-valuemax': last, 'aria-valuenow': at,
    'aria-valuetext': `${compact(rates[at])} a second at ${clock(slots[at].start, true)}`,
    onkeydown, onpointermove, onpointerleave: () => point(null), onblur: () => point(null),
  }, h('svg', {class: kind, 'aria-hidden': 'true'},
    Array.from({length: lines + 1}, (_, i) => h('g.grid',
      h('line', {x2: '100%', y1: percent(1 - i / lines), y2: percent(1 - i / lines)}),
      h('text.left', {x: -8, y: percent(1 - i / lines)}, compact(i * stride)))),
    slots.map((slot, i) => slot.start % tick === 0 && h('text.below', {x: percent(i / slots.length), y: '100%', dy: 18}, clock(slot.start))),
    area(rates, lines * stride),
    cursor != null && h('line.cursor', {x1: percent((cursor + 0.5) / slots.length), x2: percent((cursor + 0.5) / slots.length), y2: '100%'})));
}
