import {call} from './api.js';
import {plural} from './format.js';
import {find, lastOffset, offsetIn, pageSize, pager} from './pages.js';
import {amend} from './route.js';
import {auditTable, button, card, empty, heading, refusalTable, search} from './widgets.js';

export const title = 'Activity';
export const every = 5000;

export async function load(params) {
  const [refusals, audit] = await Promise.all([findRefusals(params), find('audit.find', params)]);
  return {refusals, audit};
}

// The relay gives the latest refusals, oldest first. One more than is needed shows whether there is a next page.
async function findRefusals({reason, refusals}) {
  const asked = offsetIn(refusals), last = asked + pageSize + 1;
  const all = await call('refusals', {reason, last});
  const offset = asked < all.length ? asked : lastOffset(all.length);
  const end = all.length - offset;
  return {rows: all.slice(Math.max(0, end - pageSize), end), total: all.length < last ? all.length : -1, offset};
}

export const draw = ({refusals, audit}, {reason, text}) => [
  heading(title, 'Who was refused, and who changed what'),
  card('Refusals', {
    about: 'One for each party and reason, the latest first.',
    tools: reason && button(`Only ${reason}: show all`, () => amend({reason: '', refusals: ''})),
  },
  refusals.rows.length ? refusalTable(refusals.rows) : empty('No refusals', 'The relay remembers them until it restarts.'),
  pager(refusals, 'refusals')),
  card('Audit log', {
    about: `${audit.total < 0 ? 'Changes' : plural(audit.total, 'change')}, the latest first.`,
    tools: search('Action, admin, name or id', text),
  },
  audit.rows.length ? auditTable(audit.rows)
    : text ? empty('No change matches', 'Try fewer letters.')
    : empty('No changes', 'A relay without a home keeps no audit log.'),
  pager(audit)),
];
