"use strict";
// What the index and a run's page share. Text from a sandbox only ever becomes a text node.

const data = JSON.parse(document.getElementById("data").textContent);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function seconds(value) {
  if (value < 1) return `${(value * 1000).toFixed(value < 0.01 && value > 0 ? 1 : 0)} ms`;
  return value < 600 ? `${value.toFixed(value < 10 ? 2 : 1)} s` : `${(value / 60).toFixed(1)} min`;
}

// The same markup as the macro `long` of parts.html.
function longText(text, limit = 160) {
  if (text.length <= limit) return text;
  const lines = text.split(/(?<=\\n)/).flatMap((line) => [line, make("br")]);
  return make("details", "long", make("summary", "", make("span", "", `${text.slice(0, limit - 1)}…`)), ...lines);
}

// Scrolls to an element, and takes the keyboard there too.
function jumpTo(element, block = "center") {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

// The commands that dismiss or confirm a finding. `subject` is quoted for a shell already.
function decisionForm(subject) {
  const reason = Object.assign(make("input"), { placeholder: "Your reason", ariaLabel: "Your reason" });
  const status = Object.assign(make("span", "quiet"), { role: "status" });
  const commands = ["dismiss", "confirm"].map((verb) => {
    const [line, button] = [make("code", verb), make("button", "", `Copy ${verb}`)];
    const write = () => (line.textContent = `observer ${verb} ${subject} --reason '${reason.value.replace(/['\\]/g, "'\\$&'")}'`);
    reason.addEventListener("input", write);
    write();
    button.addEventListener("click", async () => {
      getSelection().selectAllChildren(line);
      try {
        await navigator.clipboard.writeText(line.textContent);
        status.textContent = "Copied. Run it, and then make this report again.";
      } catch {
        status.textContent = "The command is selected: copy it with your keyboard.";
      }
    });
    return make("div", "", button, line);
  });
  return make("div", "decide", reason, ...commands, status);
}
