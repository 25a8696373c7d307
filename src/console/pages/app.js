// Logs in, and then shows the view that the address names.

import { actionsView } from "./actions.js";
import { ApiError, forgetToken, get, storedToken, storeToken } from "./api.js";
import { deadView } from "./dead.js";
import { h } from "./dom.js";
import { eventsView } from "./events.js";
import { handlersView } from "./handlers.js";
import { loginPage } from "./login.js";
import { overviewView, pipelineView } from "./overview.js";
import { empty, heading, link } from "./parts.js";
import { replayView } from "./replay.js";
import { address, currentRoute } from "./route.js";
import { scheduledView } from "./scheduled.js";
import { Shell } from "./shell.js";
import { traceView } from "./trace.js";

/** @import { Content } from "./dom.js" */
/** @import { Session, View } from "./types.js" */
/** @typedef {Map<string, (view: View) => Content>} Views */

/** @type {Views} */
const VIEWS_OF_ALL = new Map([
  ["", overviewView],
  ["trace", traceView],
]);
/** @type {Views} */
const VIEWS_OF_ONE = new Map([
  ["", pipelineView],
  ["events", eventsView],
  ["dead", deadView],
  ["handlers", handlersView],
  ["scheduled", scheduledView],
  ["replay", replayView],
  ["actions", actionsView],
]);

/** @type {Shell | null} */
let shell = null;
let leaving = new AbortController();

/** @param {string} advice */
function notFound(advice) {
  const back = link("Go to the overview", address(""), { class: "button" });
  return [heading("Not found", null), empty("There is nothing at this address", advice, back)];
}

/** @param {Shell} shell */
function showView(shell) {
  leaving.abort();
  leaving = new AbortController();
  const { pipeline: name, view, query } = currentRoute();
  const { session } = shell;
  const named = session.pipelines.find((pipeline) => pipeline.name === name);
  const render = (name ? VIEWS_OF_ONE : VIEWS_OF_ALL).get(view);
  shell.pipeline = named ?? shell.pipeline;

  let content;
  if (name && !named) content = notFound(`This console has no pipeline named "${name}".`);
  else if (!render) content = notFound("Check that the whole link was copied.");
  else content = render({ signal: leaving.signal, session, pipeline: shell.pipeline, query });
  shell.show(address(name, view), content);
}

/** @param {unknown} [error] */
function showLogin(error) {
  leaving.abort();
  shell = null;
  document.title = "Log in · walpost";
  document.body.replaceChildren(loginPage(error, start));
  document.querySelector("input")?.focus();
}

function logOut() {
  forgetToken();
  showLogin();
}

/** Moves the token of a login link out of the address, which can then be shared. */
function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return false;
  storeToken(location.hash.slice("#token=".length), false);
  history.replaceState(null, "", address(""));
  return true;
}

async function start() {
  if (!storedToken()) return showLogin();
  try {
    /** @type {Session} */
    const session = await get("session");
    shell = new Shell(session, logOut);
    document.body.replaceChildren(h("div", { class: "shell" }, shell.elements));
    showView(shell);
  } catch (error) {
    showLogin(error);
  }
}

addEventListener("hashchange", () => {
  if (takeTokenFromLink()) start();
  else if (shell) showView(shell);
});
addEventListener("loginrefused", () => {
  forgetToken();
  const hint = "a token that the console made up lasts only until it restarts";
  if (shell) showLogin(new ApiError(401, "the token is no longer accepted", hint));
});
takeTokenFromLink();
start();
