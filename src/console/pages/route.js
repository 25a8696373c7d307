// Addresses. All that a view shows follows from its fragment, so any address can be shared:
// #/pipelines/shop/dead?handler=mail

/** @import { Filter, Query } from "./types.js" */

/** @param {Filter} parameters */
export function queryOf(parameters) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) {
      if (value || value === 0) query.append(name, String(value));
    }
  }
  return query.size ? `?${query}` : "";
}

/**
 * The path of a pipeline's view, and also of its routes in the API.
 * @param {string} pipeline
 * @param {string[]} rest
 */
export function pathOf(pipeline, ...rest) {
  return ["pipelines", pipeline, ...rest].filter(Boolean).map(encodeURIComponent).join("/");
}

/**
 * @param {string} pipeline empty for a view of all pipelines
 * @param {string} view
 * @param {Filter} parameters
 */
export function address(pipeline, view = "", parameters = {}) {
  return `#/${pipeline ? pathOf(pipeline, view) : view}${queryOf(parameters)}`;
}

/** @returns {{ pipeline: string, view: string, query: Query }} */
export function currentRoute() {
  const [, pipeline, view, query] =
    location.hash.match(/^#?\/?(?:pipelines\/([^/?]+)\/?)?([^?]*)(.*)$/) ?? [];
  return {
    // Unlike decodeURIComponent, this does not throw on an address that was cut short.
    pipeline: new URLSearchParams(`name=${pipeline ?? ""}`).get("name") ?? "",
    view,
    query: Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value)),
  };
}

/**
 * Goes to an address, and loads it afresh if it is the current one.
 * @param {string} hash
 */
export function go(hash) {
  if (location.hash === hash) dispatchEvent(new Event("hashchange"));
  else location.hash = hash;
}

/**
 * @param {Query} query
 * @param {string[]} names
 * @returns {Query}
 */
export function pick(query, names) {
  return Object.fromEntries(Object.entries(query).filter(([name]) => names.includes(name)));
}
