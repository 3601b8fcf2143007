// Every request to the service: its address, the key, its errors, and whether it can be reached.

/** The service's address, with whatever prefix a proxy gives it. */
export const root = new URL("..", import.meta.url).href;

/** Emits "lost" when the service cannot be reached, and "back" when it answers again. */
export const connection = new EventTarget();

const KEY = `latentry-key ${root}`;
const RETRY_MILLISECONDS = 1500;
let reconnecting = null;

export class Disconnected extends Error {
  message = "The service cannot be reached; check that it is running.";
}

/** Whether the same request may work later. */
export const isTransient = (error) =>
  error instanceof Disconnected || ["unavailable", "overloaded"].includes(error.code);

export const storedKey = () => sessionStorage.getItem(KEY);
export const storeKey = (key) => (key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY));

/** The response, whatever its status. A request has a `path`, and may have `json` text or a `file`. */
export async function exchange({ method = "GET", path, json, file, headers, key = storedKey(), signal }) {
  const type = file ? "application/octet-stream" : json && "application/json";
  const describing = { ...(type && { "Content-Type": type }), ...disposition(file) };
  headers = { ...authorization(key), ...describing, ...headers };
  if (file) await checkReadable(file);
  const request = new Request(root + path, {
    method,
    headers,
    body: file ?? json,
    signal,
    cache: "no-store",
  });
  try {
    return await fetch(request);
  } catch (error) {
    throw signal?.aborted ? error : lost();
  }
}

/** The response if it is a success. Otherwise the service's error message is thrown. */
export async function send(request) {
  const response = await exchange(request);
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

export const ask = async (request) => (await send(request)).json();
export const get = (path, signal) => ask({ path, signal });
export const post = (path, fields = {}, signal) =>
  ask({ method: "POST", path, json: JSON.stringify(fields), signal });
export const remove = (path) => ask({ method: "DELETE", path });

/** Uploads a file. Only XMLHttpRequest reports the progress of an upload. */
export async function upload(path, file, onProgress, signal) {
  await checkReadable(file);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", root + path);
    const headers = { ...authorization(storedKey()), ...disposition(file) };
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = () => {
      if (request.status === 200) resolve(JSON.parse(request.responseText));
      else reject(refusal(request.status, request.responseText));
    };
    request.onerror = () => reject(lost());
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

/** Server-sent events, which EventSource cannot ask for with a key. A stream that breaks is opened again. */
export async function* events(path, signal) {
  while (true) {
    try {
      const reader = (await send({ path, signal })).body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
        const messages = (rest + piece.value).split("\n\n");
        rest = messages.pop();
        for (const message of messages) yield JSON.parse(message.slice("data:".length));
      }
    } catch (error) {
      // A stream that is cut throws a TypeError.
      if (!(isTransient(error) || error instanceof TypeError)) throw error;
    }
    await pause(signal);
  }
}

/** Waits a moment, or until the service is back. */
export async function pause(signal) {
  await (reconnecting ?? delay());
  signal.throwIfAborted();
}

const delay = () => new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));

function authorization(key) {
  // A header holds bytes, and the service compares them with the key in UTF-8.
  return key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
}

/** The header that gives a file's name (RFC 6266), by which the service's messages then call it. */
function disposition(file) {
  if (!file?.name) return {};
  const escaped = (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`;
  const name = encodeURIComponent(file.name.toWellFormed()).replace(/['()*]/g, escaped);
  return { "Content-Disposition": `attachment; filename*=UTF-8''${name}` };
}

/** A browser reports a file that it cannot read as if the network had failed. */
async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Error(`${file.name} cannot be read; if it has changed, choose it again.`);
  }
}

function refusal(status, text) {
  try {
    const { error, code } = JSON.parse(text);
    if (error) return Object.assign(new Error(error), { code });
  } catch {
    // Not the service's reply, but a proxy's.
  }
  return status >= 502
    ? lost()
    : new Error(`The request was refused with status ${status}, by a proxy perhaps.`);
}

function lost() {
  reconnecting ??= reconnect();
  return new Disconnected();
}

async function reconnect() {
  connection.dispatchEvent(new Event("lost"));
  do await delay();
  while (!(await fetch(`${root}healthz`, { cache: "no-store" }).catch(() => null))?.ok);
  reconnecting = null;
  connection.dispatchEvent(new Event("back"));
}
