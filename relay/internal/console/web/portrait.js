// A suspect publisher's events against normal traffic: two attributes as a map, and each by itself.

import {percent, roundUp} from './charts.js';
import {h} from './dom.js';
import {clip, plural, sum} from './format.js';
import {amend} from './route.js';
import {select, table} from './widgets.js';

const bins = 40;
const figure = new Intl.NumberFormat('en', {maximumSignificantDigits: 6});
const spell = value => typeof value === 'number' ? figure.format(value) : String(value);

// flatten gives nested attributes their dotted names.
const flatten = (object, prefix = '') => Object.entries(object).flatMap(([name, value]) =>
  value && typeof value === 'object' ? flatten(value, `${prefix}${name}.`) : [[prefix + name, value]]);

// An axis places an attribute's values between 0 and 1.
function axisOf(name, own, usual) {
  const mine = own.map(e => e.get(name)).filter(v => v != null), theirs = usual.map(e => e.get(name)).filter(v => v != null);
  const all = [...mine, ...theirs], axis = {name, mine, theirs, distinct: new Set(mine).size};
  if (all.every(v => typeof v === 'number')) {
    const least = Math.min(...all), most = Math.max(...all), width = most - least;
    if (width > 0) {
      const stride = roundUp(width / 6), first = Math.ceil(least / stride);
      const ticks = Array.from({length: 7}, (_, i) => (first + i) * stride).filter(v => v <= most);
      return {...axis, place: v => 0.03 + 0.94 * (v - least) / width, ticks};
    }
  }
  const values = [...new Set(all)].sort((a, b) => spell(a).localeCompare(spell(b), 'en', {numeric: true}));
  return {...axis, place: v => (values.indexOf(v) + 0.5) / values.length, ticks: values.filter((_, i) => i % Math.ceil(values.length / 5) === 0)};
}

// company is the share of normal traffic that is near a publisher's values.
function company({mine, theirs, place}) {
  const places = theirs.map(place);
  return sum(mine.map(place), at => places.filter(p => Math.abs(p - at) < 0.05).length) / (mine.length * places.length || 1);
}

export function portrait(picture, why, params) {
  const [own, usual] = [picture.own, picture.usual].map(events => events.map(e => new Map(flatten(e))));
  const axes = [...new Set(own.flatMap(e => [...e.keys()]))].map(name => axisOf(name, own, usual));
  // First come the attributes that move and that the reason names, then those where it is most alone.
  for (const a of axes) a.interest = (a.distinct > 1 ? 2 + why.includes(JSON.stringify(a.name)) : 0) - company(a);
  axes.sort((a, b) => b.interest - a.interest);
  if (!axes.length) return null;
  const x = axes.find(a => a.name === params.x) ?? axes[0], y = axes.find(a => a.name === params.y) ?? axes[1] ?? axes[0];
  const choose = (label, chosen, param) =>
    select(label, axes.map((a, i) => [i, clip(a.name, 24)]), axes.indexOf(chosen), i => amend({[param]: axes[i].name}));
  return h('div.portrait',
    h('div.legend',
      h('span', h('svg.key', h('svg', {x: 8, y: 8}, diamond())), `Its last ${plural(own.length, 'event')}, joined in order`),
      h('span', h('svg.key', h('circle.usual', {cx: 8, cy: 8, r: 3.5})),
        usual.length ? `${plural(usual.length, 'event')} of other publishers` : 'No other publisher’s events are known')),
    h('div.map', h('div.tools', choose('Across', x, 'x'), choose('Up', y, 'y')), scatter(x, y, own, usual)),
    h('div.strips', table([
      ['Attribute', a => h('code', a.name), 'name'],
      ['Against normal traffic', strip, 'wide'],
      ['Its values', a => a.distinct === 1 ? ['always ', h('bdi', clip(spell(a.mine[0]), 14))] : `${a.distinct} different`, 'num'],
    ], axes, a => a.name)));
}

const diamond = () => h('path.own', {d: 'M0-6 6 0 0 6-6 0z'});

function scatter(x, y, own, usual) {
  const spots = events => events.filter(e => e.has(x.name) && e.has(y.name))
    .map(e => ({x: percent(x.place(e.get(x.name))), y: percent(1 - y.place(e.get(y.name)))}));
  const path = spots(own);
  return h('div.chart.scatter', h('svg', {role: 'img', 'aria-label': `${y.name} against ${x.name}, for this publisher and for others`},
    y.ticks.map(v => h('g.grid', h('line', {x2: '100%', y1: percent(1 - y.place(v)), y2: percent(1 - y.place(v))}),
      h('text.left', {x: -8, y: percent(1 - y.place(v))}, clip(spell(v), 9)))),
    x.ticks.map(v => h('g.grid', h('line', {y2: '100%', x1: percent(x.place(v)), x2: percent(x.place(v))}),
      h('text.below', {x: percent(x.place(v)), y: '100%', dy: 18}, clip(spell(v), 9)))),
    spots(usual).map(p => h('circle.usual', {cx: p.x, cy: p.y, r: 3})),
    path.slice(1).map((p, i) => h('line.trail', {x1: path[i].x, y1: path[i].y, x2: p.x, y2: p.y})),
    path.map(p => h('svg', p, diamond()))));
}

function strip(axis) {
  const counts = new Array(bins).fill(0);
  for (const v of axis.theirs) counts[Math.min(bins - 1, Math.floor(bins * axis.place(v)))]++;
  const most = Math.max(...counts);
  return h('svg.strip', {'aria-hidden': 'true'},
    counts.map((n, i) => n > 0 && h('rect.usual', {x: percent(i / bins), width: percent(0.85 / bins), y: 17 - 16 * n / most, height: 1 + 16 * n / most})),
    [...new Set(axis.mine)].map(v => h('svg', {x: percent(axis.place(v)), y: 23}, h('path.own', {d: 'M0-4.5 4.5 0 0 4.5-4.5 0z'}))));
}
