<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE stock [
  <!ENTITY % text "(#PCDATA)">
  <!ENTITY maker "Acme &#233;">
  <!NOTATION png SYSTEM "png">
  <!ELEMENT stock (part+, note*)>
  <!ELEMENT part (name, (price | weight)+, made?)>
  <!ATTLIST part id ID #REQUIRED fits IDREFS #IMPLIED kind (bolt | nut) "nut">
  <!ELEMENT name (#PCDATA)>
  <!ELEMENT price (#PCDATA)>
  <!ELEMENT weight (#PCDATA)>
  <!ELEMENT made (#PCDATA)>
  <!ELEMENT note (#PCDATA | name)*>
]>
<stock>
  <?sort by="name"?><!-- two parts -->
  <part id="a1" kind="bolt"><name>&maker; M4</name><price>1.25</price><made>2001-02-03T04:05:06+01:00</made></part>
  <part id="b2" fits="a1"><name><![CDATA[M4 <fine>]]></name><weight>2.5e1</weight><price>0.5</price></part>
  <note>Ask for <name>M5</name> &amp; more</note>
</stock>
