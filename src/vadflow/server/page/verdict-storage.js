// A map that persists in the browser, for input that the server does not have yet.

const PREFIX = "vadflow.";
const STORAGE_NAMES = ["localStorage", "sessionStorage"];

/** Call `action` with each storage. One that is disabled or full throws, and is skipped. */
function forEachStorage(action) {
  for (const name of STORAGE_NAMES) {
    try {
      action(window[name]);
    } catch (error) {
      console.warn(`Cannot use ${name}.`, error);
    }
  }
}

/**
 * `localStorage` outlives the tab. `sessionStorage` takes precedence, so that a tab gets its own
 * value back after a reload, even if another tab has written the same key.
 */
export class PersistentMap {
  #prefix;
  #values = new Map();

  constructor(name) {
    this.#prefix = `${PREFIX}${name}.`;
    forEachStorage((storage) => {
      for (const [key, text] of Object.entries(storage)) {
        if (key.startsWith(this.#prefix))
          this.#values.set(key.slice(this.#prefix.length), JSON.parse(text));
      }
    });
  }

  get size() {
    return this.#values.size;
  }

  get(key) {
    return this.#values.get(key);
  }

  set(key, value) {
    this.#values.set(key, value);
    forEachStorage((storage) => storage.setItem(this.#prefix + key, JSON.stringify(value)));
  }

  /** Delete this tab's value. A different one that another tab has stored remains. */
  delete(key) {
    const text = JSON.stringify(this.#values.get(key));
    this.#values.delete(key);
    forEachStorage((storage) => {
      if (storage.getItem(this.#prefix + key) === text) storage.removeItem(this.#prefix + key);
    });
  }
}
