// Files dropped anywhere on the page. Left to the browser, a near miss would replace the page.

import { addFiles } from "./exam.js";
import { droppedFolder } from "./folder-files.js";
import { openFolder } from "./folder.js";
import { state, update } from "./state.js";

export function wireDropping() {
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    highlight(
      event.target.closest(".box") ?? document.querySelector("section:not([hidden]) .zone"),
    );
  };
  document.ondragleave = () => highlight(null);
  document.ondrop = (event) => {
    event.preventDefault();
    highlight(null);
    if (state.model && event.dataTransfer.files.length) drop(event);
  };
}

function highlight(target) {
  document.querySelector(".over")?.classList.remove("over");
  target?.classList.add("over");
}

async function drop({ dataTransfer: { files, items }, target }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (state.screen === "exam" && !entries.some((entry) => entry.isDirectory)) {
    return addFiles([...files], target.closest(".box")?.dataset.view);
  }
  try {
    openFolder(await droppedFolder(entries));
    update(state, { screen: "folder" });
  } catch {
    update(state, {
      news: "That folder cannot be read. Copy it to this computer, and drop it again.",
    });
  }
}
