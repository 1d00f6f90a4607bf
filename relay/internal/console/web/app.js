import {render, h} from './dom.js';
import {signIn, one} from './api.js';
const ticket = new URLSearchParams(location.hash.slice(1)).get('key');
history.replaceState(null, '', location.pathname);
try {
  if (ticket) await signIn(ticket);
  const status = await one('status');
  render(document.getElementById('view'), h('h1', 'weir'), h('p', `${status.admitted} events admitted.`));
} catch (e) {
  render(document.getElementById('view'), h('p', `Signed out: ${e.message}. Run weir console.`));
}
