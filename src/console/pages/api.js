// Calls the JSON API with the token of the login. openapi.json describes the routes.

import { queryOf } from "./route.js";

/** @import { Filter } from "./types.js" */

// Consoles under several paths of one proxy share the browser's storage.
const TOKEN_KEY = `walpost token ${location.pathname}`;
const TIMEOUT_MS = 60000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 where there was no answer
   * @param {string} message
   * @param {string | null} hint
   */
  constructor(status, message, hint) {
    super(message);
    this.status = status;
    this.hint = hint;
  }
}

export function storedToken() {
  return sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);
}

export function forgetToken() {
  sessionStorage.removeItem(TOKEN_KEY);
  localStorage.removeItem(TOKEN_KEY);
}

/**
 * @param {string} token
 * @param {boolean} remember whether it outlasts this tab
 */
export function storeToken(token, remember) {
  sessionStorage.removeItem(TOKEN_KEY);
  (remember ? localStorage : sessionStorage).setItem(TOKEN_KEY, token);
}

/**
 * @param {string} path
 * @param {string} [body]
 * @returns {Promise<any>}
 */
async function call(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${storedToken()}`, "Content-Type": "application/json" },
    body,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    const hint = body
      ? "the action may have run all the same, so look under Actions before you repeat it"
      : "check that `walpost console` is running, and that you can reach it";
    throw new ApiError(0, "the console does not answer", hint);
  });
  // A proxy's own error page is not JSON.
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  if (response.status === 401) dispatchEvent(new Event("loginrefused"));
  if (reply?.error) throw new ApiError(response.status, reply.error, reply.hint);
  const hint = "check that `walpost console` is running, and any proxy in front of it";
  throw new ApiError(response.status, `the answer had status ${response.status}`, hint);
}

/**
 * @param {string} path
 * @param {Filter} parameters
 */
export function get(path, parameters = {}) {
  return call(path + queryOf(parameters));
}

/**
 * @param {string} path
 * @param {Filter} parameters
 */
export function post(path, parameters = {}) {
  return call(path, JSON.stringify(parameters));
}
