// Keyboard shortcuts.

const shortcutsByKey = new Map();
// A button that was reached with Tab keeps Space. One that was only clicked does not.
let tabTarget = null;

/** Call `action` when `key`, a `KeyboardEvent.key` in any case, is pressed without a modifier. */
export function registerShortcut(key, action, { allowsRepeat = false } = {}) {
  shortcutsByKey.set(key.toLowerCase(), { action, allowsRepeat });
}

function findShortcut(keyEvent) {
  const isInControl = keyEvent.target.matches?.("input, select, textarea, summary");
  const hasModifier = keyEvent.ctrlKey || keyEvent.metaKey || keyEvent.altKey;
  if (
    keyEvent.defaultPrevented ||
    isInControl ||
    (keyEvent.key === " " && keyEvent.target === tabTarget) ||
    hasModifier ||
    document.querySelector("dialog[open]") ||
    document.body.classList.contains("without-list")
  )
    return null;
  return shortcutsByKey.get(keyEvent.key.toLowerCase());
}

addEventListener("keydown", (keyEvent) => {
  const shortcut = findShortcut(keyEvent);
  if (!shortcut) return;
  keyEvent.preventDefault();
  if (!keyEvent.repeat || shortcut.allowsRepeat) shortcut.action();
});

// Space would also activate the focused button, which some browsers do on key release.
addEventListener("keyup", (keyEvent) => {
  if (keyEvent.key === "Tab") tabTarget = keyEvent.target.closest?.("button:not(.card)");
  if (keyEvent.key === " " && findShortcut(keyEvent)) keyEvent.preventDefault();
});
