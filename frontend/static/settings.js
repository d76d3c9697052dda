// The settings page.

import { startShell } from "./shell.js";

const form = document.getElementById("add-provider");
const { provider, name, url } = form.elements;

function suggest() {
  const { model, url: address } = provider.selectedOptions[0].dataset;
  Object.assign(name, { placeholder: model, required: !model });
  Object.assign(url, { value: address, disabled: !address });
  url.parentElement.hidden = !address;
}

provider.addEventListener("change", suggest);
form.addEventListener("reset", () => setTimeout(suggest));
suggest();
await startShell();
document.body.dataset.ready = "";
