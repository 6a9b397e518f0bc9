// The area editor's unsaved copy of one camera's masks and zones.

const DEFAULT_ZONE_NAME = "zone";

/** Return the key by which the server and the rules compare zone names. */
function getNameKey(name) {
  return name.trim().toLowerCase();
}

function toPolygonsByName(zones) {
  return Object.fromEntries(zones.map(({ name, polygon }) => [name.trim(), polygon]));
}

export class AreaDraft {
  #savedMasks;
  #savedZones;

  /** `areas` is an item of the `areas` route. A zone is {name, polygon, isConfigured, rules}. */
  constructor({ camera, masks, zones }) {
    this.camera = camera;
    this.masks = [...masks];
    this.zones = zones.map((zone) => ({ ...zone }));
    this.#savedMasks = masks;
    this.#savedZones = zones;
  }

  /** Add a zone with an unused name, and return it. */
  addZone(polygon) {
    const keys = new Set(this.zones.map(({ name }) => getNameKey(name)));
    let number = 1;
    while (keys.has(`${DEFAULT_ZONE_NAME} ${number}`)) number += 1;
    const zone = { name: `${DEFAULT_ZONE_NAME} ${number}`, polygon, isConfigured: false, rules: [] };
    this.zones.push(zone);
    return zone;
  }

  /** Return why the zones' names cannot be saved, or "". */
  findNameError() {
    const drawnZones = this.zones.filter(({ isConfigured }) => !isConfigured);
    if (drawnZones.some(({ name }) => !name.trim())) return "Give every zone a name.";
    const zonesByKey = Map.groupBy(drawnZones, ({ name }) => getNameKey(name));
    const duplicates = [...zonesByKey.values()].find((zones) => zones.length > 1);
    return duplicates ? `Two zones are named “${duplicates[0].name.trim()}”. Rename one.` : "";
  }

  /** Return the additions and removals. Sending only those keeps what another tab has saved. */
  getChanges() {
    const subtractZones = (zones, otherZones) =>
      zones.filter(
        ({ name, polygon }) =>
          !otherZones.some((other) => other.name.trim() === name.trim() && other.polygon === polygon),
      );
    return {
      addedMasks: this.masks.filter((mask) => !this.#savedMasks.includes(mask)),
      removedMasks: this.#savedMasks.filter((mask) => !this.masks.includes(mask)),
      addedZones: toPolygonsByName(subtractZones(this.zones, this.#savedZones)),
      removedZones: toPolygonsByName(subtractZones(this.#savedZones, this.zones)),
    };
  }

  get hasChanges() {
    return Object.values(this.getChanges()).some((items) => Object.keys(items).length > 0);
  }
}
