import {call} from './api.js';
import {h} from './dom.js';
import {count, plural} from './format.js';
import {rights} from './identities.js';
import {inviteTools, newPartyTools} from './manage.js';
import {badge, card, empty, heading, search, table, when} from './widgets.js';

const maxRows = 100;

export const title = 'Invites';
export const every = 5000;
export const under = 'identities';

export const load = () => call('invites');

const isOpen = invite => invite.state === 'open';

const columns = [
  ['Invite', i => [
    h('bdi', i.name), ' ', h('code.muted', i.id), h('small.muted', rights(i)),
  ], 'lead'],
  ['State', i => badge(i.state, isOpen(i) ? 'good' : undefined), 'tight'],
  ['Used', i => `${count(i.used)} of ${count(i.uses)}`, 'num'],
  ['Token ends', i => when(i.expires), 'num'],
  ['Actions', i => h('div.tools.row', inviteTools(i)), 'num'],
];

export function draw(invites, params) {
  const text = (params.text ?? '').trim().toLowerCase();
  const found = invites
    .filter(i => `${i.name}\n${i.id}`.toLowerCase().includes(text))
    .toReversed()
    .toSorted((a, b) => isOpen(b) - isOpen(a));
  const cut = found.length > maxRows && `. The first ${maxRows} are shown.`;
  return [
    heading(title, 'The open ones first. The relay keeps no token.',
      newPartyTools()),
    card('All invites', {
      about: [plural(found.length, 'invite'), cut],
      tools: search('Name or id', params.text),
    }, found.length
      ? table(columns, found.slice(0, maxRows), i => i.id)
      : empty(text ? 'No invite matches' : 'Nobody has been invited')),
  ];
}
