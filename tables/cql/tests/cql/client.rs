//! A small client, written from the protocol's specification and sharing no code with the server.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

pub const STARTUP: u8 = 0x01;
pub const OPTIONS: u8 = 0x05;
pub const QUERY: u8 = 0x07;
pub const PREPARE: u8 = 0x09;
pub const EXECUTE: u8 = 0x0a;
pub const ONE: u16 = 1;

pub struct Client(pub TcpStream);

/// Any response. Its rows have each value as plain text.
#[derive(Debug, Default)]
pub struct Response {
    pub stream: i16,
    pub opcode: u8,
    pub warnings: Vec<String>,
    pub error: Option<(i32, String)>,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub paging_state: Option<Vec<u8>>,
    /// What follows the parts above.
    pub rest: Vec<u8>,
}

pub fn frame(stream: i16, opcode: u8, body: &[u8]) -> Vec<u8> {
    [&[4, 0], &stream.to_be_bytes()[..], &[opcode], &long(body)].concat()
}

/// With its length as an `[int]`.
pub fn long(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&(bytes.as_ref().len() as u32).to_be_bytes(), bytes.as_ref()].concat()
}

pub fn query(text: &str, consistency: u16, page_size: i32, paging_state: Option<&[u8]>) -> Vec<u8> {
    let flags = if paging_state.is_some() { 0x0c } else { 0x04 };
    let state = paging_state.map(long).unwrap_or_default();
    [&long(text)[..], &consistency.to_be_bytes(), &[flags], &page_size.to_be_bytes(), &state]
        .concat()
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        Self(socket)
    }

    pub fn ready(address: SocketAddr) -> Self {
        let mut client = Self::connect(address);
        assert_eq!(client.call(STARTUP, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0").opcode, 0x02);
        client
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn call(&mut self, opcode: u8, body: &[u8]) -> Response {
        self.send(&frame(7, opcode, body));
        self.receive()
    }

    pub fn query(&mut self, text: &str) -> Response {
        self.call(QUERY, &query(text, ONE, -1, None))
    }

    /// The statement must succeed.
    pub fn rows(&mut self, text: &str) -> Vec<Vec<String>> {
        self.paged(text, -1)
    }

    pub fn paged(&mut self, text: &str, page_size: i32) -> Vec<Vec<String>> {
        let (mut rows, mut state) = (Vec::new(), None);
        loop {
            let page = self.call(QUERY, &query(text, ONE, page_size, state.as_deref()));
            assert_eq!(page.error, None, "{text}");
            assert!(page_size < 0 || page.rows.len() <= page_size as usize, "{text}");
            rows.extend(page.rows);
            state = page.paging_state;
            if state.is_none() {
                return rows;
            }
        }
    }

    pub fn receive(&mut self) -> Response {
        let mut header = [0; 9];
        self.0.read_exact(&mut header).unwrap();
        let mut body = vec![0; Input(&header[5..]).int() as usize];
        self.0.read_exact(&mut body).unwrap();
        let input = &mut Input(&body);
        let stream = Input(&header[2..]).short() as i16;
        let mut response = Response { stream, opcode: header[4], ..Response::default() };
        if header[1] & 0x08 != 0 {
            response.warnings = (0..input.short()).map(|_| input.string()).collect();
        }
        match response.opcode {
            0x00 => response.error = Some((input.int(), input.string())),
            0x08 if input.int() == 2 => response.read_rows(input),
            _ => {}
        }
        response.rest = input.0.to_vec();
        response
    }
}

impl Response {
    fn read_rows(&mut self, input: &mut Input) {
        let (flags, count) = (input.int(), input.int());
        if flags & 0x02 != 0 {
            self.paging_state = input.bytes().map(Vec::from);
        }
        if flags & 0x04 != 0 {
            return;
        }
        let _table = (input.string(), input.string());
        let types: Vec<Type>;
        (self.columns, types) = (0..count).map(|_| (input.string(), input.ty())).unzip();
        self.rows =
            (0..input.int()).map(|_| types.iter().map(|ty| ty.show(input)).collect()).collect();
    }
}

struct Type(u16, Vec<Type>);

impl Type {
    /// Numbers, text and collections as in CQL but without quotes, and other values in hex.
    fn show(&self, input: &mut Input) -> String {
        let Some(bytes) = input.bytes() else { return "null".into() };
        let inner = &mut Input(bytes);
        let mut items = |show: &dyn Fn(&mut Input) -> String| {
            (0..inner.int()).map(|_| show(inner)).collect::<Vec<_>>().join(", ")
        };
        match self.0 {
            0x01 | 0x0d => String::from_utf8(bytes.to_vec()).unwrap(),
            0x02 | 0x05 | 0x09 | 0x0b | 0x0e | 0x13 | 0x14 if !bytes.is_empty() => {
                let sign = i128::from(bytes[0] as i8 >> 7);
                bytes.iter().fold(sign, |n, &byte| n << 8 | i128::from(byte)).to_string()
            }
            0x04 => (bytes != [0]).to_string(),
            0x07 => f64::from_be_bytes(bytes.try_into().unwrap()).to_string(),
            0x20 => format!("[{}]", items(&|input| self.1[0].show(input))),
            0x21 => format!(
                "{{{}}}",
                items(&|input| format!("{}: {}", self.1[0].show(input), self.1[1].show(input)))
            ),
            0x22 => format!("{{{}}}", items(&|input| self.1[0].show(input))),
            0x30 | 0x31 => {
                let field =
                    |ty: &Type| if inner.0.is_empty() { "null".into() } else { ty.show(inner) };
                format!("({})", self.1.iter().map(field).collect::<Vec<_>>().join(", "))
            }
            _ => format!("0x{}", hex::encode(bytes)),
        }
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, len: usize) -> &'a [u8] {
        self.0.split_off(..len).unwrap()
    }

    fn short(&mut self) -> u16 {
        u16::from_be_bytes(self.take(2).try_into().unwrap())
    }

    fn int(&mut self) -> i32 {
        i32::from_be_bytes(self.take(4).try_into().unwrap())
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        usize::try_from(self.int()).ok().map(|len| self.take(len))
    }

    fn string(&mut self) -> String {
        let len = self.short();
        String::from_utf8(self.take(len.into()).to_vec()).unwrap()
    }

    fn ty(&mut self) -> Type {
        let code = self.short();
        let names = match code {
            0x00 => 1,
            0x30 => 2,
            _ => 0,
        };
        (0..names).for_each(|_| drop(self.string()));
        let children = match code {
            0x20 | 0x22 => 1,
            0x21 => 2,
            0x30 | 0x31 => self.short(),
            _ => 0,
        };
        let mut child = || {
            if code == 0x30 {
                self.string();
            }
            self.ty()
        };
        Type(code, (0..children).map(|_| child()).collect())
    }
}
