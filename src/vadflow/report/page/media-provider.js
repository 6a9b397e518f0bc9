// The interface through which the page gets media. The report and the app each implement it.

/**
 * A file that contains the video times from `start` to `end`, in seconds.
 * @typedef {object} VideoSource
 * @property {number} start
 * @property {number} end
 * @property {string} url
 * @property {boolean} [isOriginal]
 * @property {string} [version] The version of the video's file that it shows.
 */

/**
 * @typedef {object} MediaProvider
 * @property {(video, time: number) => Promise<unknown> | null} fetchMissingFiles
 *   Return a promise that the video's files near `time` are loaded, or null if it needs none.
 * @property {(video, time: number) => VideoSource[]} getSources
 *   Return the files that may contain `time`, in order of preference.
 * @property {(video, time: number, failedUrl?: string) => Promise<string>} getPlaybackError
 *   Return a message that explains why nothing can be played.
 * @property {(url: string) => Promise<void>} [probeUrl]
 *   Reject unless a source that has failed can be fetched now. Only a server's provider has it.
 * @property {(error: Error) => boolean} [isConnectionError]
 *   Return whether a rejection of `probeUrl` or `fetchMissingFiles` is temporary.
 * @property {(video) => Promise<Record<string, string>>} getQuantizedScores
 *   Return each curve's hexadecimal points, by query.
 * @property {(event) => string | undefined} getSnapshotUrl
 * @property {(image: HTMLImageElement, url: string) => void} loadSnapshotLazily
 */

/** @type {MediaProvider} */
export let mediaProvider;

export function setMediaProvider(provider) {
  mediaProvider = provider;
}
