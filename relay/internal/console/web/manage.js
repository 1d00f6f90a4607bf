// The forms for what needs the admin's key: inviting, devices, terms, revoking.

import {Failure} from './api.js';
import {propose} from './approval.js';
import {h} from './dom.js';
import {ask} from './orders.js';
import {
  field, lockedLists, optionsOf, termFields, valuesOfForm, valuesOfParty,
} from './terms.js';
import {button, notice} from './widgets.js';

// show opens a form. If its command is not carried out, the form comes back
// as it was filled in, with the reason.
function show(form, values = form.before ?? {}, fault = null) {
  ask({
    title: form.title, verb: 'Continue', danger: form.danger,
    fields: [
      fault && h('div', {role: 'alert'}, notice('bad', fault)),
      h('p.muted', form.about),
      form.fields?.(values),
    ],
    send: data => {
      const typed = valuesOfForm(data);
      const target = form.target ?? typed.name;
      const options = optionsOf(typed, form.before ?? {});
      if (form.before && !options.length) {
        throw new Failure(400, 'No term differs from what it is now.');
      }
      const words = {
        title: form.doing, secret: form.secret,
        done: form.done(h('bdi', target)),
      };
      const proposal = {command: form.command, target, options};
      return propose(proposal, words, why => show(form, typed, why));
    },
  });
}

const nameField = values => field('Name', 'name', values, {required: true});
const usual = {placeholder: 'Default'};

const invite = () => show({
  command: 'invite', title: 'Invite a party', doing: 'Inviting',
  about: 'Makes a token, with which the party runs weir enroll.',
  secret: 'token',
  fields: values => [
    nameField(values),
    termFields(values, {
      blank: 'Default', withRoles: true,
      more: [
        field('Address in the token', 'address', values, usual),
        field('Keys that may enrol', 'uses', values, usual),
        field('Token lasts, as 7d', 'expires', values, usual),
      ],
    }),
  ],
  done: name => ['Invited ', name, '. The token is in your terminal.'],
});

const addDevice = () => show({
  command: 'device add', title: 'Add a device', doing: 'Adding a device',
  about: 'A device logs in over MQTT or HTTPS with its name and a password.',
  secret: 'password',
  fields: values => [nameField(values), termFields(values, {blank: 'Default'})],
  done: name => ['Added ', name, '. The password is in your terminal.'],
});

const resetDevice = device => show({
  command: 'device reset', target: device.name,
  title: ['New password for ', h('bdi', device.name)], doing: 'A new password',
  about: 'The old one stops working, and its connections end.',
  secret: 'password',
  done: name => ['The new password of ', name, ' is in your terminal.'],
});

// A party is an identity or an invite, and who names it.
const changeTerms = (party, who) => show({
  command: 'grant', target: party.id, before: valuesOfParty(party),
  title: ['Change the terms of ', who], doing: 'Changing terms',
  about: 'Live connections have the new terms at once, at all your relays.',
  fields: values => termFields(values, {
    blank: 'As it is', withRoles: !party.custodian, locked: lockedLists(party),
  }),
  done: () => ['Changed the terms of ', who, '.'],
});

const revoke = (party, who) => show({
  command: 'revoke', target: party.id, danger: true,
  title: ['Revoke ', who], doing: 'Revoking',
  about: 'Cuts its connections, here and at linked relays. ' +
    'It cannot be undone: you would have to invite it again.',
  fields: values =>
    field('Reason, for the audit log', 'reason', values, {maxlength: 200}),
  done: () => ['Revoked ', who, '.'],
});

const cancelInvite = invited => show({
  command: 'invites cancel', target: invited.id,
  title: ['Cancel the invite ', h('bdi', invited.name)], doing: 'Cancelling',
  about: 'Its token stops working. Those who have enrolled stay.',
  done: () => ['Cancelled the invite ', h('bdi', invited.name), '.'],
});

export const newPartyTools = () => [
  button('Add a device…', addDevice),
  button('Invite…', invite, {class: 'primary'}),
];

export function identityTools(account) {
  const who = h('bdi', account.name);
  return account.state !== 'revoked' && [
    account.custodian && button('New password…', () => resetDevice(account)),
    button('Change terms…', () => changeTerms(account, who)),
    button('Revoke…', () => revoke(account, who)),
  ];
}

export function inviteTools(invited) {
  const who = ['the invite ', h('bdi', invited.name), ' and all who came by it'];
  const tool = (label, act) => button(`${label}…`, act, {
    class: 'small', 'aria-label': `${label} ${invited.name}`,
  });
  return invited.state !== 'revoked' && [
    invited.state === 'open' && tool('Cancel', () => cancelInvite(invited)),
    tool('Change terms', () => changeTerms(invited, who)),
    tool('Revoke', () => revoke(invited, who)),
  ];
}
