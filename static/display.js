// A wall display must not be put to sleep. A browser drops the lock whenever the page is hidden.
(() => {
  const stayAwake = () => navigator.wakeLock?.request("screen").catch(() => {});
  document.addEventListener("visibilitychange", stayAwake);
  stayAwake();
})();
