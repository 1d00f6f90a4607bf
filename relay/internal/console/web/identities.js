import {percent} from './charts.js';
import {h} from './dom.js';
import {compact, plural} from './format.js';
import {newPartyTools} from './manage.js';
import {find, pager} from './pages.js';
import {amend, href} from './route.js';
import {badge, card, empty, heading, none, party, search, select, table, when} from './widgets.js';

const groups = [['', 'All'], ...['connected', 'flagged', 'throttled', 'quarantined', 'listed', 'allowed', 'revoked', 'clean']
  .map(name => [name, name[0].toUpperCase() + name.slice(1)])];

export const title = 'Identities';

export const load = params => find('ids.find', params, {in: params.in});

export function budget(a) {
  if (!a.limited) return a.connections ? h('span.muted', 'no limit') : none();
  return h('span.budget',
    h('svg.meter', {'aria-hidden': 'true', class: a.spent > 0.9 ? 'warn' : null}, h('rect.track', {width: '100%'}), h('rect.used', {width: percent(a.spent)})),
    h('span', `${Math.round(100 * a.spent)}%`), a.rate > 0 && h('span.muted', `refills ${compact(a.rate)}/s`));
}

export const credential = a => a.state === 'valid' ? ['ends ', when(a.expires)] : a.state;

export const lastSeen = a => a.connected ? 'now' : when(a.last_seen);

export const grants = list => list?.length ? list.map(text => h('div', h('code', h('bdi', text)))) : none();

export const rights = a => [a.roles?.join(', '),
  ...['publish', 'subscribe'].flatMap(right => (a[right] ?? []).map(text => h('div', `${right} `, h('code', h('bdi', text)))))];

export const draw = (page, params) => [
  heading(title, 'Everyone that this relay has issued or seen, with those that have a verdict first',
    h('a', {href: href('invites')}, 'Invites'), newPartyTools()),
  card('Directory', {
    about: plural(page.total, 'identity', 'identities'),
    tools: [search('Name, domain or id', params.text), select('Show', groups, params.in ?? '', group => amend({in: group, offset: ''}))],
  },
  page.rows.length ? table([
    ['Identity', a => [party(a.name, a.id), h('small.muted', rights(a))], 'lead'],
    ['Standing', a => [badge(a.standing), a.flagged && h('span.muted', ` flagged: ${a.flagged}`)]],
    ['Burst spent', budget],
    ['Last seen', a => a.connections ? plural(a.connections, 'connection') : lastSeen(a), 'tight'],
    ['Credential', credential, 'tight'],
  ], page.rows, a => a.id) : empty('No identity matches', 'Try fewer letters, or show all.'),
  pager(page)),
];
