// Talking to the server. A refusal becomes an Error whose message is meant for the reviewer.

const UNREACHABLE =
  "The server does not answer. Start `slidescribe review` again and open its link: this tab keeps your edits.";

export const address = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;

export const get = (path, query) => request(address(`api/${path}`, query));

export const post = (path, body, query) =>
  request(address(`api/${path}`, query), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

async function request(url, options) {
  const response = await fetch(url, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
  throw Object.assign(new Error(detail), { isConflict: response.status === 409 });
}
