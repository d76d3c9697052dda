// Keeps the page current. Browsers allow six connections to a server, so only the four visible tabs that were used last
// hold a stream. Other visible ones ask for changes now and then, and hidden ones wait until they are shown.

import { fetchFrame } from "./requests.js";

const MAX_STREAMS = 4;
const ASK_MS = 1500;
const SILENCE_MS = 40_000; // the server sends something every 15 seconds

export function keepCurrent(path, seq, onFrame, onTrouble) {
  const tabs = new BroadcastChannel("streams");
  const me = Math.random();
  const usedLater = new Set();
  const waiting = [];
  let stream, timer;
  let round = 0;

  function hangUp() {
    stream?.close();
    stream = null;
    clearTimeout(timer);
    return ++round;
  }

  // Frames that pile up while the page is busy are applied as one.
  function receive(frame) {
    seq = frame.seq;
    onTrouble("");
    if (waiting.push(frame.patches) === 1) requestAnimationFrame(() => onFrame({ seq, patches: waiting.splice(0).flat() }));
  }

  // Unlike a stream, this can learn why it failed.
  async function ask() {
    const mine = hangUp();
    try {
      const frame = await fetchFrame(`${path}/changes?seq=${seq}`);
      if (mine === round) receive(frame);
    } catch (error) {
      if (mine === round) onTrouble(error.message);
    }
    if (mine === round) timer = setTimeout(connect, ASK_MS);
  }

  function connect() {
    hangUp();
    if (document.hidden) return;
    if (usedLater.size >= MAX_STREAMS) return void ask();
    stream = new EventSource(`${path}/live?seq=${seq}`);
    stream.onerror = ask;
    stream.onmessage = ({ data }) => {
      clearTimeout(timer);
      timer = setTimeout(ask, SILENCE_MS);
      receive(JSON.parse(data));
    };
    timer = setTimeout(ask, SILENCE_MS);
  }

  function claim() {
    usedLater.clear();
    tabs.postMessage({ tab: me, isInUse: !document.hidden });
    if (document.hidden || !stream) connect();
  }

  tabs.onmessage = ({ data }) => {
    if (data.isInUse) usedLater.add(data.tab);
    else usedLater.delete(data.tab);
    if (stream && usedLater.size >= MAX_STREAMS) connect();
  };
  document.addEventListener("visibilitychange", claim);
  for (const use of ["focus", "pointerdown", "keydown"]) addEventListener(use, () => usedLater.size && claim());
  addEventListener("online", connect);
  addEventListener("offline", ask);
  addEventListener("pagehide", () => tabs.postMessage({ tab: me, isInUse: false }) || hangUp());
  addEventListener("pageshow", ({ persisted }) => persisted && claim());
  claim();
}
