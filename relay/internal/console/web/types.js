// The types, with their traffic, owners, retention and worker groups.

import {h} from './dom.js';
import {compact, count, plural, span} from './format.js';
import {find, pager} from './pages.js';
import {
  badge, card, empty, heading, none, notice, party, search, table, when,
} from './widgets.js';

export const title = 'Types';

export async function load(params, status) {
  const page = await find('type.usage', params);
  const {groups = [], processes = []} = await status;
  return {page, groups, onCluster: processes.length > 1};
}

const includes = (above, type) =>
  above === '*' || above === type || type.startsWith(`${above}.`);

function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${count(Math.round(10 * n / 1024 ** power) / 10)} ${units[power]}`;
}

function name({name, owned}) {
  if (name === '*') return 'All further types';
  return [
    h('code', name),
    owned && h('small.muted', 'owned by ', party(owned.owner_name, owned.owner)),
    owned?.name === name && h('small.muted', h('bdi', owned.description)),
  ];
}

// kept says what a rule keeps, and where that is not the whole story.
function kept(type, rule, text) {
  const less = rule.size_here < rule.size || rule.age_here < rule.age;
  const here = rule.size_here
    ? [rule.age_here > 0 && `${span(rule.age_here)}, `, bytes(rule.size_here)]
    : 'nothing';
  const by = rule.stated_by?.join(', ') || 'no policy any more';
  return h('div', {title: `Stated by ${by}`}, text,
    rule.type !== type.name &&
      h('small.muted', 'by the rule for ', h('code', rule.type)),
    less && h('small.muted', 'this relay keeps ', here));
}

function retention(type) {
  const {events, values} = type;
  const lines = [
    events?.age > 0 &&
      kept(type, events, `${span(events.age)}, up to ${bytes(events.size)}`),
    values?.key && kept(type, values, [
      'current values by ', h('code', values.key.join(', ')),
      values.age > 0 && `, for ${span(values.age)}`,
    ]),
  ].filter(Boolean);
  return lines.length ? lines : h('span.muted', 'not kept');
}

const groupName = g => h('bdi', `${g.owner}/${g.name}`);

function groupsOf(type, groups) {
  const own = groups.filter(g => includes(g.type, type.name));
  if (own.length > 3) return plural(own.length, 'group');
  return own.length ? own.map(g => h('div', groupName(g))) : none();
}

const typeColumns = groups => [
  ['Type', name, 'lead'],
  ['Events/s', t => compact(t.rate), 'num'],
  ['Last minute', t => count(t.last_minute), 'num'],
  ['In all', t => compact(t.total), 'num'],
  ['Latest', t => when(t.latest), 'num'],
  ['Retention', retention],
  ['Groups', t => groupsOf(t, groups)],
];

// The figures of a group whose relay does not answer are not known.
const figure = read => g => g.out_of_reach ? none() : read(g);

const groupColumns = [
  ['Group', g => [groupName(g), h('small.muted', h('code', h('bdi',
    g.type, g.filter && `: ${g.filter}`)))], 'lead'],
  ['Kept at', g => [h('bdi', g.home), ' ',
    g.out_of_reach && badge('out of reach', 'bad')]],
  ['Workers', figure(g =>
    !g.workers && g.waiting ? badge('none', 'warn') : count(g.workers)), 'num'],
  ['Waiting', figure(g => [count(g.waiting), g.counting && '+']), 'num'],
  ['In flight', figure(g => count(g.in_flight)), 'num'],
  ['Set aside', figure(g => count(g.set_aside)), 'num'],
];

export function draw({page, groups, onCluster}, params) {
  const text = (params.text ?? '').trim().toLowerCase();
  const found = groups.filter(g => g.type.toLowerCase().includes(text) ||
    page.rows.some(t => includes(g.type, t.name)));
  return [
    heading(title, 'What is published, how long it is kept, and who works on it'),
    onCluster && notice('info', 'The counts are of the events that reach ',
      'this process. Retention and groups are those of the whole cluster.'),
    card('Traffic and retention', {
      about: [plural(page.total, 'type'), ', the busiest first. ',
        'Counts start with the relay, and the rate is over ten seconds.'],
      tools: search('Type', params.text),
    }, page.rows.length
      ? table(typeColumns(groups), page.rows, t => t.name)
      : empty(text ? 'No type matches' : 'Nothing has been published yet'),
    pager(page)),
    card('Worker groups', {about: plural(found.length, 'group')}, found.length
      ? table(groupColumns, found, g => `${g.owner}/${g.name}`)
      : empty('No worker groups', 'Start one with ',
        h('code', 'weir sub TYPE --group NAME'), '.')),
  ];
}
