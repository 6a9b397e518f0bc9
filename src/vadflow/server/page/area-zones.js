// The area editor's list of zones, and the lines of the cameras file that use one.

import { createElement, getElement } from "report/dom.js";

const MAX_NAME_LENGTH = 60; // review/area_changes.py has this value too.

/** Return `text` as a YAML scalar. A JSON string is one, and the cameras file has no other types. */
function formatYamlScalar(text) {
  return /^\p{L}[\p{L}\p{N}_ -]*$/u.test(text) ? text : JSON.stringify(text);
}

function formatRuleYaml(camera, zoneName) {
  const [ruleName, zone] = [`person in ${zoneName}`, zoneName].map(formatYamlScalar);
  return [
    `${formatYamlScalar(camera)}:`,
    "  # The entry also needs its url or files.",
    "  rules:",
    `    - name: ${ruleName}`,
    "      objects: [person]",
    `      zone: ${zone}`,
  ].join("\n");
}

/** Show how a rule uses `zone`, which may be undefined. */
export function renderRuleExample(camera, zone) {
  const name = zone?.name.trim();
  getElement("zone-rule").hidden = !name;
  getElement("zone-yaml").textContent = name ? formatRuleYaml(camera, name) : "";
}

function createButton(text, zone, action) {
  const button = createElement("button", "", text);
  button.onclick = () => action(zone);
  return button;
}

function describeZone({ isConfigured, rules }) {
  const usage = rules.length ? `Used by ${rules.map((rule) => `“${rule}”`).join(", ")}.` : "";
  if (isConfigured) return `From the cameras file. ${usage}`;
  return usage && `${usage} To rename or remove it, change the cameras file first.`;
}

/** Return a zone's list item. `actions` has onSelect, onRedraw and onRemove, which take the zone. */
export function createZoneItem(zone, actions) {
  const isLocked = zone.isConfigured || zone.rules.length > 0;
  const input = createElement("input");
  Object.assign(input, { value: zone.name, readOnly: isLocked, maxLength: MAX_NAME_LENGTH });
  input.setAttribute("aria-label", "Zone name");
  input.setAttribute("autocapitalize", "none");
  input.onfocus = () => actions.onSelect(zone);
  input.oninput = () => {
    zone.name = input.value;
    actions.onSelect(zone);
  };
  const description = describeZone(zone);
  return createElement(
    "li",
    "",
    input,
    !zone.isConfigured && createButton("Redraw", zone, actions.onRedraw),
    !isLocked && createButton("Remove", zone, actions.onRemove),
    description && createElement("small", "muted", description),
  );
}
