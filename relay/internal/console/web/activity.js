import {call} from './api.js';
import {amend} from './route.js';
import {auditTable, button, card, empty, heading, refusalTable} from './widgets.js';

export const title = 'Activity';
export const every = 5000;

export async function load({reason}) {
  const [refusals, audit] = await Promise.all([call('refusals', {reason, last: 50}), call('audit', {last: 50})]);
  return {refusals, audit};
}

export const draw = ({refusals, audit}, {reason}) => [
  heading(title, 'Who was refused, and who changed what'),
  card('Refusals', {
    about: 'The latest 50, one for each party and reason.',
    tools: reason && button(`Only ${reason}: show all`, () => amend({reason: ''})),
  }, refusals.length ? refusalTable(refusals) : empty('No refusals', 'The relay remembers them until it restarts.')),
  card('Audit log', {about: 'The latest 50 changes.'},
    audit.length ? auditTable(audit) : empty('No changes', 'A relay without a home keeps no audit log.')),
];
