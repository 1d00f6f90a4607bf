// Signs in, and keeps the chosen view fresh.

import * as activity from './activity.js';
import {Failure, forget, one, session, signIn, signOut} from './api.js';
import * as spamCase from './case.js';
import {h, render} from './dom.js';
import {clock, count, span} from './format.js';
import * as identities from './identities.js';
import * as invites from './invites.js';
import * as listings from './listings.js';
import * as mesh from './mesh.js';
import {dismiss} from './orders.js';
import * as overview from './overview.js';
import {href, route} from './route.js';
import * as spam from './spam.js';
import * as types from './types.js';
import * as why from './why.js';
import {button, empty, mark, notice} from './widgets.js';

const tabs = new Map([['', overview], ['spam', spam], ['types', types], ['mesh', mesh], ['identities', identities], ['listings', listings], ['activity', activity]]);
const views = new Map([...tabs, ['why', why], ['case', spamCase], ['invites', invites]]);
const [top, trouble, main] = ['top', 'trouble', 'view'].map(id => document.getElementById(id));

// A view that is always slow to load rests this many times as long, so that it cannot keep a relay busy.
const rest = 10, longestRest = 30_000;
// A load that takes longer than this is said to be late.
const lateAfter = 3000;
// A view that rests longer than this is not called live.
const liveWithin = 10_000;

const state = {
  shown: null, // the view, data and time of the last load that worked
  fault: null, // of the latest load
  late: false, // the load that is under way
  rests: 0, // the time between loads, if that is too long to be live
  cases: 0, // that await a decision
  ended: '', // why there is no session
  paused: false,
};
let timer, loads = 0, tookBefore = 0;

const current = () => views.get(route().name) ?? overview;

async function refresh() {
  clearTimeout(timer);
  if (!session()) return draw();
  const view = current(), turn = ++loads, began = Date.now();
  let data, status, fault = null;
  timer = setTimeout(() => { state.late = true; draw(); }, lateAfter);
  try {
    // Every view shows the count of cases, which is in the status.
    const asked = one('status');
    [status, data] = await Promise.all([asked, view.load(route().params, asked)]);
  } catch (e) {
    fault = e;
  }
  if (turn !== loads) return;
  if (fault?.status === 401) return end(`You are signed out: ${fault.message}.`);
  if (!(state.fault = fault)) Object.assign(state, {shown: {view, data, time: Date.now()}, cases: status.spam.cases});
  state.late = false;
  planNext(view, fault ? 0 : Date.now() - began);
  draw();
  if (fault && !(fault instanceof Failure)) throw fault;
}

// planNext rests only after two slow loads in a row, since one may be a stall that is over.
function planNext(view, took) {
  const usual = view.every ?? 2000;
  const needed = Math.min(longestRest, rest * Math.min(took, tookBefore));
  tookBefore = took;
  state.rests = needed > liveWithin ? needed : 0;
  clearTimeout(timer);
  timer = setTimeout(() => state.paused || document.hidden || refresh(), Math.max(usual, needed));
}

function end(why) {
  forget();
  dismiss();
  loads++;
  Object.assign(state, {shown: null, fault: null, late: false, cases: 0, ended: why});
  draw();
}

async function leave() {
  const told = signOut();
  end('You have signed out.');
  await told.catch(() => end('This tab has forgotten its session. The relay could not be told, and ends it within an hour.'));
}

function draw() {
  const {shown, fault} = state, view = current(), down = fault?.status === 0, focused = main.contains(document.activeElement);
  document.title = `${session() ? view.title : 'Signed out'} · weir`;
  render(top, header(view));
  render(trouble, shown && staleness());
  main.classList.toggle('stale', Boolean(shown && fault));
  render(main, h('div', {key: route().name},
    !session() ? signedOut()
      : shown?.view === view ? view.draw(shown.data, route().params)
      : down ? h('div.card', empty('The relay does not answer', 'Check that it runs, and any tunnel to it. ', whatNext()))
      : fault ? h('div.card', empty('This cannot be shown', fault.message))
      : h('div.loading', {role: 'status'}, 'Loading…')));
  // What had the focus may have gone with its row.
  if (focused && document.activeElement === document.body) main.focus({preventScroll: true});
}

const whatNext = () => state.paused ? 'Updates are paused.' : 'The console keeps trying.';

function staleness() {
  const {shown, fault, late} = state;
  const stood = `This is how it stood at ${clock(shown.time, true)}. `;
  if (!fault) return late && notice('warn', 'The relay is slow to answer. ', stood);
  return notice('bad', fault.status === 0 ? 'The relay does not answer' : fault.message, '. ', stood, whatNext());
}

// freshness says "Live" only while that is so.
function freshness() {
  if (state.paused) return ['plain', 'Paused'];
  if (state.fault) return ['bad', state.fault.status === 0 ? 'No answer' : 'Not updated'];
  if (state.late) return ['warn', 'Waiting'];
  if (state.rests) return ['warn', `Every ${span(state.rests / 1000)}`];
  return ['good', 'Live'];
}

function header(view) {
  const who = session();
  const [tone, word] = freshness();
  const pause = () => { state.paused = !state.paused; state.paused ? draw() : refresh(); };
  return h('div.bar',
    h('div.brand', h('img', {src: 'icon.svg', alt: '', width: 24, height: 24}), h('strong', 'weir'), who && h('bdi.muted', who.relay)),
    who && h('nav.tabs', {'aria-label': 'Views'}, [...tabs].map(([name, tab]) =>
      h('a', {href: href(name), 'aria-current': tab === view || name === view.under ? 'page' : null}, tab.title,
        tab === spam && state.cases > 0 && [' ', h('span.count', {title: 'Cases that await a decision'}, count(state.cases))]))),
    who && h('div.who',
      button([mark(tone), word], pause, {id: 'pause', class: `small bare ${tone}`, title: state.paused ? 'Resume updates' : 'Pause updates'}),
      h('bdi.muted', {title: `Signed in until ${new Date(who.ends).toLocaleString()}`}, who.admin),
      button('Sign out', leave, {id: 'leave', class: 'small'})));
}

const signedOut = () => h('section.card.gate',
  h('h1', 'Sign in from a terminal'),
  state.ended && notice('plain', state.ended),
  h('p', 'With an admin’s home, run this and open the link that it prints:'),
  h('pre', `weir console${location.protocol === 'https:' ? ` --url ${new URL('..', location).href.replace(/\/$/, '')}` : ''}`),
  h('p.muted', 'A link works once, within five minutes, and signs in one tab.'));

async function arrive(moved) {
  const ticket = location.hash.match(/^#key=(\w*)/)?.[1];
  if (ticket != null) {
    history.replaceState(null, '', href(''));
    loads++;
    render(main, h('div.loading', {role: 'status'}, 'Signing in…'));
    await signIn(ticket).catch(e => { state.ended = `The link did not work: ${e.message}.`; });
  }
  // A dialog belongs to the view that opened it.
  for (const dialog of document.querySelectorAll('dialog[open]')) dialog.close();
  Object.assign(state, {shown: null, fault: null, late: false, rests: 0});
  tookBefore = 0;
  draw();
  if (moved) main.focus({preventScroll: true});
  if (moved) scrollTo(0, 0);
  await refresh();
}

addEventListener('hashchange', () => arrive(true));
addEventListener('redraw', draw);
addEventListener('amended', () => {
  clearTimeout(timer);
  loads++;
  timer = setTimeout(refresh, 120); // the next key may be on its way
});
document.addEventListener('visibilitychange', () => document.hidden || state.paused || refresh());
document.getElementById('skip').onclick = () => main.focus();
arrive(false);
