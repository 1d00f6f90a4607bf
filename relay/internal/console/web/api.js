// The session, and the relay's admin calls. The token is in sessionStorage, which unlike a
// cookie belongs to this port and this tab alone.

const patience = 20_000;

// A Failure's status is 0 if the relay did not answer.
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const session = () => JSON.parse(sessionStorage.getItem('weir'));
export const forget = () => sessionStorage.removeItem('weir');

// A suspect event's large integers are shown as they were sent, where the browser can do that.
const keepDigits = (_, value, context) => typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER && context ? JSON.rawJSON(context.source) : value;

async function post(path, secret, request = {}) {
  let response, body;
  try {
    response = await fetch(path, {
      method: 'POST', credentials: 'same-origin', body: JSON.stringify(request), signal: AbortSignal.timeout(patience),
      headers: {'Authorization': `Bearer ${secret}`, 'Content-Type': 'application/json'},
    });
    body = JSON.parse(await response.text(), path.startsWith('call/spam.') ? keepDigits : undefined);
  } catch {
    // Behind a proxy, the relay forgets its host name with the last session.
    if (response?.status === 421) throw new Failure(401, 'the session has ended');
    if (response?.status === 413 || response?.status === 403) throw new Failure(400, `the request was refused (HTTP ${response.status})`);
    throw new Failure(0, 'the relay does not answer');
  }
  if (!response.ok) throw new Failure(response.status, body.message);
  return body;
}

export async function signIn(ticket) {
  const welcome = await post('sign-in', ticket);
  await signOut().catch(() => {}); // an earlier session of this tab
  sessionStorage.setItem('weir', JSON.stringify(welcome));
}

export async function signOut() {
  const token = session()?.token;
  forget();
  if (token) await post('sign-out', token);
}

export const call = (method, request) => post(`call/${method}`, session()?.token, request);
export const one = async (method, request) => (await call(method, request))[0];
