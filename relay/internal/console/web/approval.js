// Asks for a weir command, and waits while the admin approves it in a terminal.
// The page cannot run the command, and never sees what it prints.

import {call, one} from './api.js';
import {h, render} from './dom.js';
import {clock} from './format.js';
import {tell} from './orders.js';
import {reload} from './route.js';
import {button, notice} from './widgets.js';

const dialog = document.getElementById('order');
const pollEvery = 1000;

const endings = {
  declined: 'It was declined in the terminal, so nothing changed.',
  expired: 'Nobody approved it within five minutes, so nothing changed.',
  withdrawn: 'The request was withdrawn, so nothing changed.',
};

// propose returns the dialog's next step. That calls back with a fault,
// unless the command succeeds or the admin leaves.
export async function propose(proposal, words, back) {
  const request = await one('console.propose', proposal);
  return () => awaitApproval(request, words, back);
}

async function awaitApproval(request, words, back) {
  const {code} = request;
  render(dialog);
  render(dialog, waiting(request, words));
  dialog.showModal();
  const form = dialog.firstChild;
  const inView = () => dialog.open && form.isConnected;

  while (inView()) {
    await pause();
    if (!inView()) break;
    let trouble = null;
    try {
      request = await one('console.proposal', {code});
    } catch (failure) {
      trouble = failure;
    }
    if (!inView()) break;
    if (request.state === 'done') {
      dialog.close();
      tell(words.done);
      return reload();
    }
    const fault = trouble?.status === 400
      ? trouble.message
      : request.fault || endings[request.state];
    if (fault) {
      dialog.close();
      return back(fault);
    }
    render(dialog, waiting(request, words, trouble));
  }
  if (request.state !== 'waiting') return;
  await call('console.withdraw', {code}).catch(() => {
    tell(`The request ${code} could not be withdrawn. Check the audit log.`);
  });
}

// pause ends early if the dialog closes, or the admin returns from the terminal.
function pause() {
  return new Promise(resolve => {
    const over = new AbortController(), {signal} = over;
    const wake = () => {
      over.abort();
      resolve();
    };
    dialog.addEventListener('close', wake, {signal});
    document.addEventListener('visibilitychange', wake, {signal});
    addEventListener('focus', wake, {signal});
    setTimeout(wake, pollEvery);
  });
}

function waiting(request, words, trouble) {
  const approved = request.state === 'approved';
  return h('form',
    h('h2', {id: 'order-title'}, 'Approve it in a terminal'),
    h('p', words.title, ' needs your key. ',
      'Run this with the home that signed you in:'),
    h('pre.command', 'weir console approve ', h('span', request.code)),
    h('p.muted', 'It prints the terms, and asks before it acts. ',
      words.secret && `The ${words.secret} is printed there, once.`),
    h('div', {role: 'status'},
      trouble ? notice('warn', `${trouble.message}. Still waiting.`)
        : approved ? notice('info', 'Approved. The terminal has the outcome.')
        : notice('plain', `Waiting until ${clock(request.expires)}.`)),
    h('div.tools',
      button(approved ? 'Close' : 'Withdraw', () => dialog.close())));
}
