// The variant switcher: a row of buttons, or a menu where they would not all fit.

/** `broken` names those that have errors. */
function listVariants(names, choose, broken = []) {
  const button = (name) => {
    // A click, since choosing the one on show also ends a live page's wait for another.
    const click = () => choose(name);
    const radio = element("input", { type: "radio", name: "variant", value: name, click });
    const marks = broken.includes(name) ? { class: "broken", title: "It has errors" } : {};
    return element("label", marks, radio, element("span", {}, name));
  };
  const option = (name) =>
    element("option", { value: name }, broken.includes(name) ? `${name} (errors)` : name);
  const listed = JSON.stringify([names, broken]);
  if (byId("switcher").dataset.listed === listed) return; // which keeps the focus where it is
  byId("switcher").dataset.listed = listed;
  byId("switcher").hidden = names.length < 2;
  fill(byId("variants"), names.map(button));
  fill(byId("variant-menu"), names.map(option)).onchange = ({ target }) => choose(target.value);
  fitVariants();
}

function showVariant(name) {
  for (const radio of byId("variants").querySelectorAll("input"))
    radio.checked = radio.value === name;
  byId("variant-menu").value = name;
}

function fitVariants() {
  const [buttons, menu] = [byId("variants"), byId("variant-menu")];
  [buttons.hidden, menu.hidden] = [false, true];
  if (buttons.scrollWidth > buttons.clientWidth) [buttons.hidden, menu.hidden] = [true, false];
}

addEventListener("resize", fitVariants);
document.fonts.ready.then(fitVariants);
