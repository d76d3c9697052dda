// The message box: sending, and files from the picker, a drop or a paste.

const form = document.getElementById("composer");
const { text, files: picker, nonce } = form.elements;
let attached = [];
let sending = null;

// The nonce stays the same until the draft changes, so sending one draft twice makes one message.
function renewNonce() {
  nonce.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function setAttached(files) {
  attached = files;
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  picker.files = transfer.files;
  document.getElementById("attached").replaceChildren(...files.map(chip));
  renewNonce();
}

function chip(file) {
  const item = document.createElement("li");
  const remove = Object.assign(document.createElement("button"), { type: "button", textContent: "×" });
  remove.ariaLabel = `Remove ${file.name}`;
  remove.onclick = () => setAttached(attached.filter((other) => other !== file));
  item.append(file.name, remove);
  return item;
}

function attachFrom(transfer, event) {
  if (!transfer.files.length) return;
  event.preventDefault();
  setAttached([...attached, ...transfer.files]);
}

export function startComposer(showProblem) {
  // A draft outlasts a reload, and the move to a new conversation's own address.
  const draftKey = new URL(form.action).pathname;
  text.value ||= sessionStorage.getItem(draftKey) ?? "";
  addEventListener("pagehide", () => sessionStorage.setItem(draftKey, text.value));

  setAttached([...picker.files]);
  picker.addEventListener("change", () => setAttached([...attached, ...picker.files]));
  text.addEventListener("input", renewNonce);
  text.addEventListener("paste", (event) => {
    if (!event.clipboardData.types.includes("text/plain")) attachFrom(event.clipboardData, event);
  });
  document.addEventListener("drop", (event) => attachFrom(event.dataTransfer, event));
  document.addEventListener("dragover", (event) => event.preventDefault());

  text.addEventListener("keydown", (event) => {
    // Safari reports the Enter that ends an IME composition only through keyCode 229.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    form.requestSubmit(document.getElementById("send"));
  });

  form.addEventListener("htmx:before:request", (event) => {
    const limit = form.dataset.maxMegabytes;
    if (attached.reduce((bytes, file) => bytes + file.size, 0) > limit * 1e6) {
      showProblem(`The files are over the limit of ${limit} MB for one message.`);
      event.preventDefault();
    } else if (new Blob([text.value]).size > 1e6) {
      showProblem("The message is over 1 MB. Attach it as a file.");
      event.preventDefault();
    } else if (!text.value.trim() && !attached.length) {
      event.preventDefault();
    }
    sending = { text: text.value, files: attached };
  });

  // Only what was sent is cleared, and only once the server has it.
  form.addEventListener("htmx:after:request", ({ detail }) => {
    if (detail.ctx.response.status >= 400) return;
    if (text.value.startsWith(sending.text)) text.value = text.value.slice(sending.text.length);
    setAttached(attached.filter((file) => !sending.files.includes(file)));
    document.getElementById("scroller").scrollTo(0, Number.MAX_SAFE_INTEGER);
  });
}
