// A browser carries the part after # through redirects, so a deep link survives the sign-in.
document.querySelector("form").action = `/login${location.hash}`;
document.querySelector("#refused").hidden = location.search !== "?refused";
