// The URL's query is the page's whole state. Controls and clicks change it; the server does the rest.
window.dash_clientside ??= {};
window.wattnas = dash_clientside.wattnas ??= {};

(() => {
  const POLL_MILLISECONDS = 2000;
  const PATIENCE_MILLISECONDS = 20000;
  /** A change of one of these keys is a step that the browser's Back undoes. */
  const STEPS = ["tab", "experiment", "compare", "candidate"];

  let shown = {}; // the state that the server last gave the page
  let answered = {}; // the query to which that was the answer
  let request, timer, dragging;

  const current = () => Object.fromEntries(new URLSearchParams(location.search));
  const differences = (one, other) =>
    Object.keys({ ...one, ...other }).filter((key) => one[key] !== other[key]);
  const mainIsStale = () => differences(answered, current()).some((key) => key !== "candidate");

  /** Set keys of the query; null removes one. */
  function change(values) {
    const entries = Object.entries({ ...current(), ...values }).filter(([, value]) => value !== null);
    const changed = differences(current(), Object.fromEntries(entries));
    if (!changed.length) return;
    const isStep = changed.some((key) => STEPS.includes(key));
    history[isStep ? "pushState" : "replaceState"](null, "", `?${new URLSearchParams(entries)}`);
    refresh();
  }

  /** Ask the server what has changed, now and then every few seconds, whether it answers or not. */
  async function refresh() {
    clearTimeout(timer);
    request?.abort(); // Its answer would undo the newer choice.
    const own = (request = new AbortController());
    const answer = await ask(own.signal).catch((error) => ({ error }));
    if (own.signal.aborted) return;
    timer = setTimeout(refresh, POLL_MILLISECONDS);
    if (!answer.error && !dragging) apply(answer);
    document.body.toggleAttribute("data-offline", Boolean(answer.error));
    document.body.toggleAttribute("data-stale", mainIsStale());
  }

  async function ask(signal) {
    const response = await fetch(`update${location.search}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(shown),
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLISECONDS)]),
    });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return response.json();
  }

  function apply(answer) {
    shown = answer.shown;
    // Name the experiment that the server chose, so that the view stays as newer ones appear.
    if (shown.experiment && !current().experiment) {
      const query = new URLSearchParams({ ...current(), experiment: shown.experiment });
      history.replaceState(null, "", `?${query}`);
    }
    answered = current();
    const changes = wattnas.sparingFilter(answer.changes);
    for (const [id, props] of Object.entries(changes)) dash_clientside.set_props(id, props);
    if (changes.main) setTimeout(wattnas.countRows); // The server does not know the count.
  }

  // After Back or Forward the controls no longer show the query, so they are made afresh.
  window.addEventListener("popstate", () => {
    if (mainIsStale()) {
      shown = {};
      dash_clientside.set_props("main", { children: [] });
    }
    refresh();
  });

  // New candidates would take a slider's thumb or a zoom's box from under the pointer.
  const startDrag = ({ target }) =>
    (dragging = Boolean(target.closest(".draglayer, .mantine-RangeSlider-root")));
  window.addEventListener("pointerdown", startDrag, { capture: true });
  for (const name of ["pointerup", "pointercancel"]) {
    window.addEventListener(name, () => (dragging = false), { capture: true });
  }

  /** Return a control's value as the query spells it, or null for its default. */
  function spelled(value, { "data-default": usual, max }) {
    const parts = Array.isArray(value) ? [...value].sort((a, b) => a - b) : [value ?? ""];
    if (parts.join(",") === usual) return null;
    // A slider's right thumb at the end leaves that end open, for the steps that are to come.
    return parts[1] === max && max !== undefined ? `${parts[0]},` : parts.join(",");
  }

  Object.assign(wattnas, {
    current,
    change,

    start() {
      // Dash would wait for a promise, so none is returned.
      refresh();
    },

    follow() {
      const { inputs_list, triggered } = dash_clientside.callback_context;
      const moved = triggered.map((each) => each.prop_id);
      const values = {};
      for (const { id, property, value } of inputs_list.flat()) {
        if (!moved.includes(`${JSON.stringify(id)}.${property}`)) continue;
        values[id[property]] = spelled(value, dash_component_api.getLayout(id).props);
      }
      change(values);
    },

    close(opened) {
      if (!opened) change({ candidate: null });
    },
  });

  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-candidate]");
    if (opener) change({ candidate: opener.dataset.candidate });
  });
})();
