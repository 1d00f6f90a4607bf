import {call, one} from './api.js';
import {h} from './dom.js';
import {count, plural} from './format.js';
import {order} from './orders.js';
import {amend, href} from './route.js';
import {asDomain, badge, button, card, empty, heading, none, offsetOf, pager, party, search, select, table, until, when} from './widgets.js';

const own = new Map([
  ['manual', ['Bans by admins', 'unban']], ['allowed', ['Exempt from every listing', 'allow.remove']], ['ladder', ['Repeat offenders', 'unban']],
  ['blamed', ['Neighbours that forwarded abuse', 'unban']], ['mesh', ['Adopted from other relays', 'unban']],
]);

export const title = 'Listings';
export const every = 5000;

export async function load(params) {
  const [lists, zones] = await Promise.all([call('lists'), call('zones')]);
  const list = params.in ?? lists[0]?.name ?? 'manual';
  return {lists, zones, list, page: await one('list.find', {in: list, text: params.text?.trim(), offset: offsetOf(params)})};
}

export const draw = ({lists, zones, list, page}, params) => [
  heading(title, 'The relay’s own lists, and the outside blocklists that it asks',
    button('Allow…', () => order('allow')), button('Unban…', () => order('unban')), button('Ban…', () => order('ban'), {class: 'primary'})),
  h('div.pair',
    card('Lists', {}, lists.length ? table([
      ['List', l => h('a', {href: href('listings', {in: l.name})}, l.name), 'tight'],
      ['Holds', l => own.get(l.name)?.[0] ?? 'Imported'],
      ['Entries', l => count(l.entries), 'num'],
      ['Changed', l => when(l.changed), 'num'],
    ], lists, l => l.name) : empty('Nothing is listed', 'Ban a party here, or load a file with ', h('code', 'weir list import'), '.')),
    card('DNS blocklists', {}, zones.length ? table([
      ['Zone', z => z.name, 'tight'],
      ['Health', z => badge(z.healthy ? 'healthy' : 'unhealthy'), 'tight'],
      ['Detail', z => z.cause ? `Its answers do not count: ${z.cause}` : z.note ?? 'Its answers count', 'prose'],
    ], zones) : empty('No outside blocklist is asked', 'Add one to the policy as ', h('code', '[[blacklist.zone]]'), '.'))),
  lists.length > 0 && card('Entries', {
    about: page.total < 0 ? 'More than a page matches' : plural(page.total, 'entry', 'entries'),
    tools: [search('Entry, name or reason', params.text),
      select('List', [...new Set([...lists.map(l => l.name), list])].map(name => [name, name]), list, name => amend({in: name, offset: ''}))],
  },
  page.rows.length ? entries(page.rows, own.get(list)?.[1] ?? 'allow') : empty('No entry matches', 'Try fewer letters, or another list.'),
  pager(page, offsetOf(params))),
];

function entries(rows, undo) {
  const target = l => l.domain ? asDomain(l.key) : l.key;
  const label = {'unban': 'Unban', 'allow': 'Allow', 'allow.remove': 'Remove'}[undo];
  return table([
    ['Entry', l => l.name ? party(l.name, l.key) : h('a', {href: href('why', {target: target(l)})}, l.key), 'lead'],
    ['Reason', l => l.except ? 'An exception to this list’s wider entries' : l.reason || none(), 'prose'],
    ['Ends', l => until(l.until), 'tight'],
    ['Action', l => !l.except && button(`${label}…`, () => order(undo, target(l), l.name ?? l.key), {class: 'small', 'aria-label': `${label} ${l.name ?? l.key}`}), 'num'],
  ], rows, l => l.key);
}
