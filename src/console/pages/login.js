// The form for the token. The address stays as it is, so a shared link opens after the login.

import { storedToken, storeToken } from "./api.js";
import { h } from "./dom.js";
import { field, form } from "./forms.js";
import { button, failure, prose } from "./parts.js";

/** @import { Query } from "./types.js" */

const ADVICE =
  "Open the link that `walpost console` printed when it started, or enter the value of " +
  "`console.token` or `console.read_token`.";

/**
 * @param {unknown} error why the last try failed
 * @param {() => void} start
 */
export function loginPage(error, start) {
  /** @param {Query} values */
  const submit = ({ token = "", remember }) => {
    // The whole link is as good as its token.
    storeToken(token.replace(/^.*#token=/, ""), Boolean(remember));
    start();
  };
  const secret = {
    type: "password",
    autocomplete: "current-password",
    required: true,
    // fetch() refuses a header with other characters.
    pattern: "[ -~]+",
  };
  return h(
    "main",
    { class: "login" },
    h("h1", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "walpost"),
    form(
      { class: "card stack" },
      submit,
      h("p", { class: "muted" }, prose(ADVICE)),
      Boolean(error) && failure(error, storedToken() && button("Try again", start)),
      field("Token", "token", {}, secret),
      h(
        "label",
        { class: "check" },
        h("input", { type: "checkbox", name: "remember" }),
        "Stay logged in on this device",
      ),
      h("button", { class: "primary" }, "Log in"),
    ),
  );
}
