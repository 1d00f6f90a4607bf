// The pieces that several views share.

import {h} from './dom.js';
import {count, relative, shortID, shortIDs} from './format.js';
import {amend, href} from './route.js';

// Each tone has its own shape, so that colour is never the only signal.
const marks = {
  good: 'M2.5 6.5 5 9l4.5-6', warn: 'M6 1.8 11 10.3H1z', bad: 'm2.5 2.5 7 7m0-7-7 7', plain: 'M2.5 6h7',
  info: 'M6 2v8M2 6h8',
};
const tones = {
  clean: 'good', up: 'good', healthy: 'good', allowed: 'info', throttled: 'warn', quarantined: 'warn', linking: 'warn', suspect: 'warn',
  listed: 'bad', revoked: 'bad', down: 'bad', refused: 'bad', unhealthy: 'bad',
};

export const mark = tone => h('svg.mark', {viewBox: '0 0 12 12', 'aria-hidden': 'true'}, h('path', {d: marks[tone]}));
export const badge = (text, tone = tones[text] ?? 'plain') => h('span.badge', {class: tone}, mark(tone), text);
export const notice = (tone, ...text) => h('p.notice', {class: tone}, mark(tone), h('span', text));
export const empty = (title, ...text) => h('div.empty', h('strong', title), h('p', text));
export const none = () => h('span.muted', '–');
export const when = time => time ? h('time', {datetime: time, title: new Date(time).toLocaleString()}, relative(time)) : none();
export const until = time => time ? when(time) : h('span.muted', 'no end');
export const button = (label, onclick, attrs) => h('button', {type: 'button', onclick, ...attrs}, label);

export const heading = (title, about, ...tools) =>
  h('div.heading', h('div', h('h1', title), about && h('p.muted', about)), h('div.tools', tools));

export const card = (title, {about, tools} = {}, ...body) =>
  h('section.card', {key: title}, h('header', h('div', h('h2', title), about && h('p.muted', about)), tools && h('div.tools', tools)), body);

export const facts = (...pairs) => h('dl.facts', pairs.filter(Boolean).map(([term, text]) => h('div', h('dt', term), h('dd', text))));

// A name is isolated, so that one written right to left cannot reorder what is around it.
export const party = (name, id) =>
  h('span.party', h('a', {href: href('why', {target: id})}, h('bdi', name || 'unnamed')), ' ', h('code.muted', shortID(id)));

// So is each quotation in a reason, and each string in an event.
export const quoting = text => text.split(/("(?:[^"\\]|\\.)*"?)/).map((part, i) => i % 2 ? h('bdi', {dir: 'ltr'}, part) : part);

// A named publisher is mostly its own sponsor, which is then a bare id.
export const origin = ({stranger, sponsor = ''}) =>
  [stranger ? 'stranger' : 'named', sponsor.includes(':') && [', by ', h('code', {title: sponsor}, shortIDs(sponsor))]];

// A leading dot keeps a party that is named like a domain from being taken for it.
export const asDomain = domain => /^[.*=]/.test(domain) ? domain : `.${domain}`;

// A column is [title, cell, class]. On a phone, each row becomes a block of labelled cells.
export function table(columns, rows, keyOf) {
  return h('table',
    h('thead', h('tr', columns.map(([title, , style]) => h('th', {scope: 'col', class: style}, h('span', title))))),
    h('tbody', rows.map(row => h('tr', {key: keyOf?.(row)},
      columns.map(([title, cell, style]) => h('td', {class: style, 'data-label': title}, h('div', cell(row))))))));
}

export const choice = (label, options, chosen, choose) =>
  h('div.choice', {role: 'group', 'aria-label': label},
    options.map(([value, text]) => button(text, () => choose(value), {'aria-pressed': String(value === chosen)})));

export const select = (label, options, value, choose) =>
  h('label.inline', h('span', label),
    h('select', {value, onchange: e => choose(e.target.value)}, options.map(([value, text]) => h('option', {value}, text))));

export const search = (label, value = '') =>
  h('input', {id: 'search', type: 'search', 'aria-label': label, placeholder: label, value, autocomplete: 'off', spellcheck: 'false',
    oninput: e => amend({text: e.target.value, offset: ''})});

export const reasonCode = r => [h('code.reason', r.reason), r.observed && h('span.muted', ' observed')];

export const refusalTable = (refusals, {who = true} = {}) => table([
  who && ['Party', r => r.id ? party(r.name, r.id) : h('a', {href: href('why', {target: r.address})}, r.address), 'lead'],
  ['Reason', reasonCode, 'tight'],
  ['Why', r => [r.observed && 'Let through, though ', quoting(r.message)], 'prose'],
  ['Events', r => r.events ? count(r.events) : none(), 'num'],
  ['Times', r => count(r.count), 'num'],
  ['Latest', r => when(r.time), 'num'],
].filter(Boolean), refusals.toReversed(), r => `${r.reason} ${r.observed} ${r.id ?? r.address}`);

// The entries come with the latest first.
export const auditTable = entries => table([
  ['Action', e => h('code.reason', e.action), 'tight'],
  ['By', e => h('bdi', e.name), 'label'],
  ['Detail', e => quoting(shortIDs(e.detail)), 'prose'],
  ['When', e => when(e.time), 'num'],
], entries);
