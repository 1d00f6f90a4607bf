import {call} from './api.js';
import {h} from './dom.js';
import {clip, count, plural} from './format.js';
import {askTarget, order} from './orders.js';
import {find, pager} from './pages.js';
import {amend, href} from './route.js';
import {asDomain, badge, button, card, empty, heading, none, party, search, select, table, until, when} from './widgets.js';

const own = new Map([
  ['manual', ['Bans by admins', 'unban']], ['allowed', ['Exempt from every listing', 'allow.remove']], ['ladder', ['Repeat offenders', 'unban']],
  ['blamed', ['Neighbours that forwarded abuse', 'unban']], ['mesh', ['Adopted from other relays', 'unban']],
]);

export const title = 'Listings';
export const every = 5000;

export async function load(params) {
  const [lists, zones, page] = await Promise.all([call('lists'), call('zones'), find('list.find', params, {in: params.in})]);
  return {lists, zones, page};
}

// reveal brings a new entry into view. The entries are in the order of their keys, so it could be on any page.
function reveal(entry) {
  amend({in: '', text: entry, offset: ''});
  scrollTo(0, 0);
}

export const draw = ({lists, zones, page}, params) => [
  heading(title, 'The relay’s own lists, and the outside blocklists that it asks',
    button('Allow…', () => askTarget('allow', reveal)),
    button('Unban…', () => askTarget('unban')),
    button('Ban…', () => askTarget('ban', reveal), {class: 'primary'})),
  lists.length > 0 && card('Entries', {
    about: page.total < 0 ? 'More than a page matches' : plural(page.total, 'entry', 'entries'),
    tools: [search('Address, name or reason', params.text), chooseList(lists, params.in)],
  },
  page.rows.length ? entries(page.rows) : empty('No entry matches', 'Try fewer letters, or all lists.'),
  pager(page)),
  h('div.pair',
    card('Lists', {}, lists.length ? table([
      ['List', l => h('a', {href: href('listings', {in: l.name})}, l.name), 'label'],
      ['Holds', l => own.get(l.name)?.[0] ?? 'Imported'],
      ['Entries', l => count(l.entries), 'num'],
      ['Changed', l => when(l.changed), 'num'],
    ], lists, l => l.name) : empty('Nothing is listed', 'Ban a party here, or load a file with ', h('code', 'weir list import'), '.')),
    card('DNS blocklists', {}, zones.length ? table([
      ['Zone', z => z.name, 'label'],
      ['Health', z => badge(z.healthy ? 'healthy' : 'unhealthy'), 'tight'],
      ['Detail', z => z.cause ? `Its answers do not count: ${z.cause}` : z.note ?? 'Its answers count', 'prose'],
    ], zones) : empty('No outside blocklist is asked', 'Add one to the policy as ', h('code', '[[blacklist.zone]]'), '.'))),
];

function chooseList(lists, chosen = '') {
  const names = new Set(['', ...lists.map(l => l.name), chosen]);
  const options = [...names].map(name => [name, clip(name, 24) || 'All']);
  return select('List', options, chosen, name => amend({in: name, offset: ''}));
}

const targetOf = l => l.domain ? asDomain(l.key) : l.key;

const entries = rows => table([
  ['Entry', l => l.name ? party(l.name, l.key) : h('a', {href: href('why', {target: targetOf(l)})}, l.key), 'lead'],
  ['List', l => l.list, 'label'],
  ['Reason', l => l.except ? 'An exception to this list’s wider entries' : l.reason || none(), 'prose'],
  ['Ends', l => until(l.until), 'tight'],
  ['Action', l => !l.except && undoButton(l), 'num'],
], rows, l => `${l.list} ${l.key}`);

function undoButton(l) {
  const method = own.get(l.list)?.[1] ?? 'allow';
  const label = {'unban': 'Unban', 'allow': 'Allow', 'allow.remove': 'Remove'}[method];
  return button(`${label}…`, () => order(method, targetOf(l)), {class: 'small', 'aria-label': `${label} ${l.name ?? l.key}`});
}
