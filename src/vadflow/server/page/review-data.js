// Merging the changes that the server sends into the page's JSON data.

const EVENT_LIST_NAMES = ["events", "nearMisses"];

function getPartKey({ recording = "", hour = 0 }) {
  return JSON.stringify([recording, hour]);
}

/** Return the `items` by key, without `changedKeys`, and with `replacements` at their positions. */
function replaceItems(items, changedKeys, replacements, getKey) {
  const itemsByKey = new Map(items.map((item) => [getKey(item), item]));
  const replacementKeys = new Set(replacements.map(getKey));
  for (const key of changedKeys.difference(replacementKeys)) itemsByKey.delete(key);
  for (const item of replacements) itemsByKey.set(getKey(item), item);
  return [...itemsByKey.values()];
}

function mergeVideos(data, update) {
  const changedKeys = new Set(update.changes.partKeys.map((key) => JSON.stringify(key)));
  const knownKeys = new Set(data.videos.map(getPartKey));
  // An unchanged video is sent with each of its events. Its old object has its loaded files.
  const replacements = update.videos.filter(
    (video) => changedKeys.has(getPartKey(video)) || !knownKeys.has(getPartKey(video)),
  );
  return replaceItems(data.videos, changedKeys, replacements, getPartKey);
}

/** Return the new name of each video whose first file has changed, by its old name. */
function findRenamedVideos(data, update) {
  const namesByKey = new Map(update.videos.map((video) => [getPartKey(video), video.name]));
  const pairs = data.videos.map((video) => [video.name, namesByKey.get(getPartKey(video))]);
  return new Map(pairs.filter(([oldName, newName]) => newName && newName !== oldName));
}

function mergeEventLists(data, update, changedIds) {
  const newNames = findRenamedVideos(data, update);
  const renamePart = (event) => {
    const part = newNames.get(event.part ?? event.video);
    return part ? { ...event, part } : event;
  };
  const [events, nearMisses] = EVENT_LIST_NAMES.map((name) =>
    replaceItems(data[name].map(renamePart), changedIds, update[name], ({ id }) => id).sort(
      (a, b) => b.score - a.score,
    ),
  );
  const isKept = (event, index) =>
    index < update.maxNearMisses || event.id === update.linkedEventId;
  return { events, nearMisses: nearMisses.filter(isKept) };
}

/** Return `data` with `update` applied. The update's `changes` name what it replaces or removes. */
export function mergeUpdate(data, update) {
  const sentIds = EVENT_LIST_NAMES.flatMap((name) => update[name].map(({ id }) => id));
  const changedIds = new Set([...update.changes.eventIds, ...sentIds]);
  const mergeById = (name) => ({
    ...Object.fromEntries(Object.entries(data[name]).filter(([id]) => !changedIds.has(id))),
    ...update[name],
  });
  return {
    ...data,
    ...update,
    ...mergeEventLists(data, update, changedIds),
    videos: mergeVideos(data, update),
    verdicts: mergeById("verdicts"),
    savedClipSpans: mergeById("savedClipSpans"),
  };
}

export function hasSameEvents(data, other) {
  return EVENT_LIST_NAMES.every(
    (name) =>
      data[name].length === other[name].length &&
      data[name].every(
        (event, index) =>
          event === other[name][index] ||
          JSON.stringify(event) === JSON.stringify(other[name][index]),
      ),
  );
}
