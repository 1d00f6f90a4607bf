// The review queue, as `weir spam list` has it.

import {h} from './dom.js';
import {clip, count, plural} from './format.js';
import {decide} from './orders.js';
import {find, pager} from './pages.js';
import {href} from './route.js';
import {button, card, empty, heading, none, origin, party, quoting, search, table, when} from './widgets.js';

export const title = 'Spam';
export const every = 5000;

export const load = params => find('spam.find', params);

export const draw = (page, params) => [
  heading(title, 'Publishers whose events this relay has marked or held, or that subscribers have reported'),
  card('Cases', {
    about: `${plural(page.total, 'case')}. Those with events that only an admin can release come first.`,
    tools: search('Name, type, sponsor or reason', params.text),
  },
  page.rows.length ? caseTable(page.rows)
    : params.text ? empty('No case matches', 'Try fewer letters.')
    : empty('Nothing awaits a decision', 'Each relay keeps the cases of those who publish at it.'),
  pager(page)),
];

export const held = c => [c.held ? count(c.held) : none(), c.delayed > 0 && h('small.muted', ` ${count(c.delayed)} only delayed`)];

export const decisions = (c, style) => [['Release', 'spam.release'], ['Confirm', 'spam.confirm']].map(([verb, method]) =>
  button(`${verb}…`, () => decide(method, c), {class: style, 'aria-label': `${verb} ${c.name} on ${c.type}`}));

export const caseTable = (cases, {who = true} = {}) => h('div.cases', table([
  who && ['Publisher', c => [party(c.name, c.publisher), h('small.muted', origin(c))], 'lead'],
  ['Case', c => [
    h('a', {href: href('case', {target: c.publisher, type: c.type}), 'aria-label': `Open the case of ${c.name} on ${c.type}`}, h('code', c.type)),
    h('p.sentence', quoting(c.why)),
    c.sample && h('pre', quoting(clip(JSON.stringify(c.sample), 200))),
  ], 'prose'],
  ['Held', held, 'num'],
  ['Marked', c => c.marked ? count(c.marked) : none(), 'num'],
  ['Reports', c => c.reports ? count(c.reports) : none(), 'num'],
  ['Expires', c => when(c.expires), 'num'],
  ['Decision', c => h('div.tools', decisions(c, 'small')), 'num'],
].filter(Boolean), cases, c => `${c.publisher} ${c.type}`));
